"""The DeepSpeed training loop, with its config, checkpoints and fast paths."""

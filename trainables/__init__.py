"""The shipped methods, with their tasks, metrics and DeepSpeed training loop."""

"""The science: methods, tasks, metrics and the DeepSpeed loop."""

"""The metrics of the lifelong tasks, and base classes for local `evaluate` modules."""

"""The shipped sweep files, one per study."""

"""The stages, one to a module: a stage's key holds the code of its module."""

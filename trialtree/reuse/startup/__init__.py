"""The folder that is put on the `PYTHONPATH` of the programs that a stage starts."""

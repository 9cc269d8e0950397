"""Looking after a store and a machine: `status`, `gc` and `doctor`."""

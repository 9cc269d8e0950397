"""Finding, fetching and reading the tasks' data."""

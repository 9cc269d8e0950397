"""What each command does: run a sweep or a search, estimate, rescore, export or diagnose."""

"""The `compare` command, which judges an edit against a git revision."""

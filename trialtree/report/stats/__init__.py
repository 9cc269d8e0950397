"""The significance tests behind a report."""

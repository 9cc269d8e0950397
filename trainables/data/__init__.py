"""Code that locates, downloads and reads the tasks' data."""

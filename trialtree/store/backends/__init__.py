"""The backends that hold a store's files: a folder or an S3 bucket."""

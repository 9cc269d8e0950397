"""Where a store's files lie: in a folder, or in an S3 bucket."""

"""The content-addressed store: records, blobs, leases, checkpoints and garbage collection."""

"""What a trainable uses: stages, blobs, configs and errors. It imports no other package."""

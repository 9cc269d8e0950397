"""What cluster configs run on the head node."""

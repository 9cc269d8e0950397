"""`trialtree keep`, which takes stored results as valid for today's inputs."""

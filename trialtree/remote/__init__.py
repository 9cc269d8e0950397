"""Commands on a cluster: finding it, sending a command there as a Ray job, and its answer."""

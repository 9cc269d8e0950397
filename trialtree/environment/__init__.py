"""Where this process runs: the machine, the cluster, its head node and the enclosing Ray job."""

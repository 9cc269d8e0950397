"""Plain descriptions of hardware, and this machine's home, ports, git and build of torch."""

"""Our training and decoding, timed against the libraries' documented way. See docs/speed.md."""

"""`python -m platform.sweep NAME` is `trialtree sweep NAME`."""

import sys

from trialtree.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])

"""The entry point of `python -m platform.sweep NAME`, an alias of `trialtree sweep NAME`."""

import sys

from trialtree.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])

"""The entry point of `python -m trialtree`, an alias of the `trialtree` command."""

from trialtree.cli import main

main()

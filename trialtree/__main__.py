"""`python -m trialtree` is the `trialtree` command."""

from trialtree.cli import main

main()

"""Lets `python -m arbor` stand for `arbor`."""

from arbor.cli import main

main()

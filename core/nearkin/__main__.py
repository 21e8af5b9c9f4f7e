"""Runs the command line as `python -m nearkin`, which is how torchrun starts it."""

from nearkin.cli.app import main

main()

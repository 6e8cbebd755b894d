"""The `taojin` command: parse arguments, call a workflow, print."""

from taojin.cli.app import main

__all__ = ["main"]

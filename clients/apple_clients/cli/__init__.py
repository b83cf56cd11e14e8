"""The `apple` command: one module for each group of commands."""

from apple_clients.cli.run import main

__all__ = ["main"]

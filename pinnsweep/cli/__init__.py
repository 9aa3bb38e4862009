"""The `pinnsweep` command, with one file for each subcommand."""

from pinnsweep.cli.entry import main, run

__all__ = ["main", "run"]

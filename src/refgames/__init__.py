"""Two studies of referential games, reproduced by one workflow."""

__version__ = "0.1.0"

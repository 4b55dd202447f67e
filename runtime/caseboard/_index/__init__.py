"""A SQLite view of BOARD, for lists, search and retention. It can always be rebuilt."""

from .index import Index

__all__ = ["Index"]

"""Webhooks in their senders' own formats. A reader turns one delivery into events, with no I/O."""

from .gateway import Hooks

__all__ = ["Hooks"]

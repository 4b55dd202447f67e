"""Rank the services most likely to have caused an alert, from metrics alone."""

from ._model import Series, Snapshot, Suspect
from ._rank import rank

__all__ = ["Series", "Snapshot", "Suspect", "rank"]

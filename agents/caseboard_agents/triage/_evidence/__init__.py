"""The agents that answer an `Inquiry`, in parallel. Each takes the latest of those that wait."""

from .cases import history, neighbours
from .deployments import deployments
from .queries import queries
from .runbooks import runbooks
from .suspects import suspects

__all__ = ["deployments", "history", "neighbours", "queries", "runbooks", "suspects"]

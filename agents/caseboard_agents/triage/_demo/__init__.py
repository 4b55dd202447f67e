"""`caseboard demo`: one incident in a made-up shop, from deployment to recovery."""

from ._story import run

__all__ = ["run"]

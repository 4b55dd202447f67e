"""The worker: runs agents' turns for whichever supervisor is active, over core NATS alone."""

from .worker import Worker, process_name

__all__ = ["Worker", "process_name"]

"""What caseboard needs from the world: a bus, ordered logs and a clock.

NATS provides them to the daemon, and memory to the simulator. Nothing above this layer knows which.
"""

from .backend import Backend, Bus, Handler, Log, NoResponders, Pace, Record, Respond, Stale
from .clock import Alarm, Clock, SystemClock
from .retrying import insist, pause_after
from .tasks import Tasks

__all__ = [
    "Alarm",
    "Backend",
    "Bus",
    "Clock",
    "Handler",
    "Log",
    "NoResponders",
    "Pace",
    "Record",
    "Respond",
    "Stale",
    "SystemClock",
    "Tasks",
    "insist",
    "pause_after",
]

"""The ports, in memory and on a virtual clock, for the simulator."""

from .clock import VirtualClock
from .network import Cluster, Network

__all__ = ["Cluster", "Network", "VirtualClock"]

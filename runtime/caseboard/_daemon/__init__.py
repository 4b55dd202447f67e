"""Putting the parts together as a process."""

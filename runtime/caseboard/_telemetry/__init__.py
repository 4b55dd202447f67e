"""Metrics, which are always on, and traces, which cost nothing until they are asked for."""

"""Stock agents and teams, written on the public API of `caseboard` alone."""

__all__: list[str] = []

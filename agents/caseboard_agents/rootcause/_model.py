"""What the ranking takes and returns."""

from msgspec import Struct


class Series(Struct, frozen=True):
    """One signal of one service, oldest point first. None, NaN and infinities are gaps."""

    service: str
    signal: str
    values: list[float | None]


class Snapshot(Struct, frozen=True):
    """The metrics around an alert on `signal` of `service`.

    All series start together and have a point every `step` seconds. `onset` is the index of the
    first suspect point, and `calls` maps a caller to its callees.
    """

    service: str
    signal: str
    step: float
    onset: int
    calls: dict[str, list[str]] = {}
    series: list[Series] = []


class Suspect(Struct, frozen=True):
    """A possible cause. `score` orders the suspects of one snapshot; it is not a probability."""

    service: str
    score: float
    reasons: list[str]

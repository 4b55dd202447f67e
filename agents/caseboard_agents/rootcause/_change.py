"""How one series behaved after the onset, judged against its own history."""

from dataclasses import dataclass
from math import isqrt, log2, sqrt
from statistics import StatisticsError, correlation, median

from ._signals import meaning

NOISE = 1.25  # A held move within this many deviations is no evidence at all.
CEILING = 3.0  # Strength levels off here: a huge move is no surer than a large one.
RECURRENCE = 5.0  # A level that history showed a fifth of the time counts half.
LEAD = 2  # Points before the onset that belong to the shape of a change.

_LONGEST_HOLD = 5  # Points. A level held this long is real, however long the window.
_MAD_TO_DEVIATION = 1.4826
_LARGEST = 1e50  # No measurement is larger, and products of smaller ones cannot overflow.

Points = list[float | None]


@dataclass(frozen=True, slots=True)
class Change:
    signal: str
    usual: float
    level: float
    tolerance: float  # The largest move that would still be noise.
    strength: float  # About the number of doublings beyond `tolerance`; 0 within it.
    head_start: float  # The share of the move already made just before the onset.
    course: Points  # The points around the onset, with worse being higher.

    @property
    def size(self) -> float:
        return abs(self.level - self.usual)

    @property
    def certainty(self) -> float:
        return min(self.strength, 1)

    def __str__(self) -> str:
        show = meaning(self.signal).show
        verb = "rose" if self.level > self.usual else "fell"
        return f"{self.signal} {verb} from {show(self.usual)} to {show(self.level)}"


def usable(values: Points) -> Points:
    return [v if v is not None and abs(v) < _LARGEST else None for v in values]


def measure(signal: str, points: Points, onset: int, samples: float) -> Change | None:
    """The worst held move, or None without points on both sides of the onset.

    `samples` is the number of requests behind one point.
    """
    before = [v for v in points[:onset] if v is not None]
    after = [v for v in points[onset:] if v is not None]
    if not before or not after:
        return None
    kind = meaning(signal)
    usual = median(before)
    spread = _MAD_TO_DEVIATION * median(abs(v - usual) for v in before)
    # A longer window gives chance more tries, so a level has to hold for longer in it.
    hold = min(isqrt(len(after) - 1) + 1, _LONGEST_HOLD)
    size, sign = max((max(_held(after, usual, sign, hold)), sign) for sign in kind.worse)
    size = max(size, 0)

    # Noise averages out over a move that outlasts the hold.
    lasted = sum(sign * (v - usual) >= size / 2 for v in after)
    tolerance = NOISE * max(spread, kind.floor(usual, samples))
    tolerance /= sqrt(min(max(lasted / hold, 1), 2))

    strength = head_start = 0.0
    if size > tolerance:
        seen = sum(sign * (v - usual) >= size / 2 for v in before) / len(before)
        doublings = log2(size / tolerance)
        strength = doublings / (1 + doublings / CEILING) / (1 + RECURRENCE * seen)
        head_start = min(max(sign * (before[-1] - usual) / size, 0), 1)
    course = [None if v is None else sign * v for v in points[max(onset - LEAD, 0) :]]
    return Change(signal, usual, usual + sign * size, tolerance, strength, head_start, course)


def likeness(one: Change, other: Change) -> float | None:
    """The correlation of two series around the onset, where there are points enough to say."""
    both = zip(one.course, other.course, strict=False)
    pairs = [(a, b) for a, b in both if a is not None and b is not None]
    if len(pairs) < 3:
        return None
    try:
        return correlation([a for a, _ in pairs], [b for _, b in pairs])
    except StatisticsError:  # One of them is constant.
        return None


def silence(points: Points, onset: int) -> int:
    """How many gaps end a steady series that stopped near or after the onset; otherwise 0."""
    reported = [index for index, v in enumerate(points) if v is not None]
    if len(reported) < 2 or len(points) <= onset:
        return 0
    end = reported[-1] + 1
    gaps = len(points) - end
    steady = len(reported) >= 0.95 * end
    # One missing last point is only a late scrape.
    return gaps if steady and gaps >= 2 and end >= onset - LEAD else 0


def _held(points: list[float], usual: float, sign: int, hold: int) -> list[float]:
    """For each run of `hold` points, how much worse than usual the whole run stayed."""
    worse = [sign * (v - usual) for v in points]
    return [min(worse[i : i + hold]) for i in range(len(worse) - hold + 1)]

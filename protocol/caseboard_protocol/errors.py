"""The errors that cross a process boundary. Each has a `code` on the wire."""

from typing import ClassVar


class CaseboardError(Exception):
    """The base of every error that caseboard raises. Its text names the cause in one line."""

    code: ClassVar[str] = "error"


class Invalid(CaseboardError, ValueError):
    """The input is malformed; sending it again cannot help."""

    code = "invalid"


class TooLarge(Invalid):
    """The input is past a size limit."""

    code = "too_large"


class NotFound(CaseboardError):
    """There is no such team, case, ask or dead letter."""

    code = "not_found"


class Conflict(CaseboardError):
    """The request came too late: the ask is answered, the attempt is over."""

    code = "conflict"


class Unavailable(CaseboardError):
    """NATS or the supervisor did not answer. The request may still have taken effect."""

    code = "unavailable"


class BudgetExceeded(CaseboardError):
    """A step's reservation cannot fit. Left uncaught, it ends the case as `budget`."""

    code = "budget"


def error_for(code: str, text: str) -> CaseboardError:
    kinds = (Invalid, TooLarge, NotFound, Conflict, Unavailable, BudgetExceeded)
    return next((kind for kind in kinds if kind.code == code), CaseboardError)(text)

"""Stock roles for model-backed teams.

Each takes a model, a `prompt` that adds to its own instructions, and the options of `@agent`.
"""

from ._debate import Argument, Judgement, Ruling, arbiter, debaters, judge
from ._executor import Assignment, Claim, Done, executor
from ._guard import Accepted, Refused, guard
from ._planner import Plan, Task, planner
from ._reviewer import Reviewed, Rewrite, reviewer

__all__ = [
    "Accepted",
    "Argument",
    "Assignment",
    "Claim",
    "Done",
    "Judgement",
    "Plan",
    "Refused",
    "Reviewed",
    "Rewrite",
    "Ruling",
    "Task",
    "arbiter",
    "debaters",
    "executor",
    "guard",
    "judge",
    "planner",
    "reviewer",
]

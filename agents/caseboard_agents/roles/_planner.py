"""The planner: a request becomes tasks that depend on each other, with no cycle."""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from msgspec import Meta, Struct

from caseboard import Context, Message, WiringError, subject
from caseboard.models import Model, generate

from ._common import AnyAgent, Sentence, wired
from ._guard import Accepted

_PROMPT = (
    "Split the request into as few tasks as will do, at most {most}. They are numbered from 1, in "
    "your order. Each goal must make sense alone. `needs` lists the numbers of the tasks whose "
    "results it must wait for; tasks that need nothing run at once. "
)


class Task(Struct):
    goal: Sentence
    needs: Annotated[list[int], Meta(max_length=8)]


@subject("plan.made")
class Plan(Struct):
    """Tasks are numbered from 1."""

    tasks: list[Task]

    def __post_init__(self) -> None:
        _check(self.tasks)


def planner(
    model: Model, prompt: str = "", *, on: Any = Accepted, max_tasks: int = 6, **options: Any
) -> AnyAgent:
    """Posts a `Plan` that has been checked to be acyclic."""
    if max_tasks < 1:
        raise WiringError("max_tasks must be at least 1")
    tasks: Any = Annotated[list[Task], Meta(min_length=1, max_length=max_tasks)]
    instructions = _PROMPT.format(most=max_tasks) + prompt

    async def planner(request: Message[Any], ctx: Context) -> Plan:
        return Plan(await generate(ctx, model, tasks, instructions, request.body, check=_check))

    return wired(planner, options, on=on)


def _check(tasks: list[Task]) -> None:
    graph = {number: task.needs for number, task in enumerate(tasks, 1)}
    for number, needs in graph.items():
        if unknown := set(needs) - graph.keys():
            raise ValueError(f"task {number} needs task {min(unknown)}, which does not exist")
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise ValueError(f"these tasks wait for each other: {error.args[1]}") from None

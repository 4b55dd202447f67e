"""What the roles share."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta

from caseboard import Agent, Context, agent

AnyAgent = Agent[..., Any]

# Every string and list that a model writes is bounded, or a small one may never stop.
Sentence = Annotated[str, Meta(min_length=1, max_length=300)]
Paragraph = Annotated[str, Meta(min_length=1, max_length=1200)]


def wired(handler: Callable[..., Any], options: dict[str, Any], **defaults: Any) -> AnyAgent:
    return agent(handler, **{"timeout": 300, **defaults, **options})


async def request_of(ctx: Context) -> Any:
    """The first body that the agent may read: as a rule, the event that opened the case."""
    return next((each.body for each in await ctx.read()), None)

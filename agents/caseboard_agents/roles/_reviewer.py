"""The reviewer: a draft passes, or goes back with its problems, a bounded number of times."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from caseboard import Closing, Context, Message, subject
from caseboard.models import Model, generate

from ._common import AnyAgent, Sentence, request_of, wired

_PROMPT = (
    "Review the draft against the request. List only problems that must be mended, each specific "
    "enough to act on; with none, the draft passes. Score it from 0 (useless) to 10. "
)


@subject("review.rewrite")
class Rewrite(Struct):
    """The writer subscribes to this."""

    draft: Any
    problems: list[str]
    score: int


@subject("review.done")
class Reviewed(Struct):
    draft: Any
    approved: bool
    problems: list[str]


class _Critique(Struct):
    problems: Annotated[list[Sentence], Meta(max_length=5)]
    score: Annotated[int, Meta(ge=0, le=10)]


def reviewer(
    model: Model, prompt: str = "", *, on: Any, max_rewrites: int = 3, **options: Any
) -> AnyAgent:
    """Posts `Rewrite` or `Reviewed`. After the last rewrite, or if the case ends early, the result
    is the draft with the best score, not approved.
    """

    async def reviewer(draft: Message[Any], ctx: Context) -> None:
        returned = [each for each in await ctx.read(Rewrite) if each.author == ctx.agent]
        if isinstance(draft.body, Closing):
            if not (draft.body.result_id or await ctx.read(Reviewed)):
                await _salvage(ctx, returned, on)
            return
        data = {"request": await request_of(ctx), "draft": draft.body}
        critique = await generate(ctx, model, _Critique, _PROMPT + prompt, data)
        best = max(returned, key=lambda each: each.body.score, default=None)
        sources = [draft.id, *draft.sources]
        if not critique.problems:
            ctx.post(Reviewed(draft.body, True, []), sources)
        elif ctx.round <= max_rewrites:
            ctx.post(Rewrite(draft.body, critique.problems, critique.score), sources)
        elif best and best.body.score > critique.score:
            _give_up(ctx, best)
        else:
            ctx.post(Reviewed(draft.body, False, critique.problems), sources)

    return wired(reviewer, options, on=[on, Closing], posts=[Rewrite, Reviewed])


async def _salvage(ctx: Context, returned: list[Message[Rewrite]], drafts: Any) -> None:
    if returned:
        _give_up(ctx, max(returned, key=lambda each: each.body.score))
    elif unreviewed := await ctx.read(drafts):
        last = unreviewed[-1]
        ctx.post(Reviewed(last.body, False, ["It was not reviewed."]), [last.id, *last.sources])


def _give_up(ctx: Context, best: Message[Rewrite]) -> None:
    ctx.post(Reviewed(best.body.draft, False, best.body.problems), best.sources)

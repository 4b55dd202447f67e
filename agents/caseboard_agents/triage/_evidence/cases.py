"""What the team's other cases say: similar past ones, and open ones on the call graph."""

import msgspec

from caseboard import CaseSummary, Context, Message, agent

from .._config import Config
from .._messages import Claim, Evidence, FinalReport, Inquiry
from .._words import clip, moment

_MAX_OPEN = 200


@agent(posts=Evidence, patience=1)
async def history(inquiries: list[Message[Inquiry]], ctx: Context) -> None:
    rules = {(group.name, group.service) for group in inquiries[-1].body.groups}
    words = " ".join(sorted({word for rule in rules for word in rule}))
    claims = []
    for case in sorted(
        (await ctx.cases(words, state="closed", limit=5)).result, key=lambda case: -case.opened_at
    ):
        past = result_of(case)
        if past and any(n in past.alerts and (not s or s in past.services) for n, s in rules):
            tried = "".join(f" Action {title}: {state}." for title, state in past.actions.items())
            text = f"Seen before, {moment(past.began)}. {past.summary}{tried}"
            claims.append(Claim(text, code=f"caseboard show {case.id}"))
    ctx.post(Evidence(claims[:2]))


@agent(posts=Evidence, patience=1)
async def neighbours(inquiries: list[Message[Inquiry]], ctx: Context) -> None:
    config: Config = ctx.shared
    own = inquiries[-1].body.services
    callers = [caller for caller in config.calls if config.callees([caller]).intersection(own)]
    relations = dict.fromkeys(callers, "depends on this case's services")
    relations |= dict.fromkeys(config.callees(own), "this case's services depend on")
    claims = []
    for case in (await ctx.cases(state="open", limit=_MAX_OPEN)).result:
        service = next((value for value in case.key.values() if value in relations), None)
        # The rest of the key, such as the cluster, must be the same.
        if service and all(v in (service, ctx.key.get(k)) for k, v in case.key.items()):
            text = f"Since {moment(case.opened_at)} a case is open on {clip(service)}"
            claims.append(
                Claim(f"{text}, which {relations[service]}.", code=f"caseboard show {case.id}")
            )
    ctx.post(Evidence(claims[:4]))


async def predecessor(ctx: Context) -> CaseSummary | None:
    """The last case with this one's key."""
    if not ctx.previous:
        return None
    found = await ctx.cases(ctx.previous, state="closed", limit=5)  # a result holds its case's id
    return next((case for case in found.result if case.id == ctx.previous), None)


def result_of(case: CaseSummary) -> FinalReport | None:
    try:
        return msgspec.convert(case.result, FinalReport)
    except msgspec.ValidationError:
        return None

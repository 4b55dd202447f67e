"""A loop that waits: for ten minutes, then for a payment provider's callback, then for a person.

python examples/late_order.py
caseboard serve examples/late_order.py:team
"""

import asyncio
from typing import Literal

from msgspec import Struct

from caseboard import Context, Limits, Team, agent, subject
from caseboard.testing import Simulator

MINUTE, HOUR, DAY = 60, 3600, 86_400


@subject("order.late")
class Late(Struct):
    order: str


@subject("order.due")
class Due(Struct):
    pass


@subject("order.charge")
class Charge(Struct):
    order: str


@subject("order.payment")
class Payment(Struct):
    paid: bool


@subject("order.escalation")
class Escalation(Struct):
    question: str


@subject("order.ruling")
class Ruling(Struct):
    action: Literal["retry", "cancel"]


@subject("order.outcome")
class Outcome(Struct):
    shipped: bool


@agent(posts=[Due])
async def wait(news: Late | Ruling, ctx: Context) -> Outcome | None:
    if news == Ruling("cancel"):
        return Outcome(shipped=False)
    ctx.post(Due(), delay=10 * MINUTE, once=f"lap {ctx.round}")  # a second Late starts no loop
    return None


@agent(asks={Charge: Payment})
async def collect(_: Due, ctx: Context) -> None:
    ctx.ask(Charge(ctx.key["order"]), default=Payment(paid=False), timeout=HOUR)


@agent(asks={Escalation: Ruling})
async def settle(payment: Payment, ctx: Context) -> Outcome | None:
    if payment.paid:
        return Outcome(shipped=True)
    question = Escalation(f"Charge {ctx.round} of {ctx.key['order']} failed. Retry or cancel?")
    ctx.ask(question, default=Ruling("cancel"), timeout=DAY)
    return None


team = Team(
    "orders",
    [wait, collect, settle],
    opens_on=[Late],
    ends_on=[Outcome],
    key=["order"],
    limits=Limits(max_rounds=4, deadline=7 * DAY),
)


async def main() -> None:
    async with Simulator(team) as sim:
        await sim.publish(Late("A-1042"))
        for seconds, answer, who in [
            (12 * MINUTE, Payment(paid=False), "provider"),
            (3 * HOUR, Ruling("retry"), "support"),
            (11 * MINUTE, Payment(paid=True), "provider"),
        ]:
            await sim.advance(seconds)
            (ask,) = await sim.asks()
            await sim.answer(ask.id, answer, by=who)
        case = await sim.case(ask.case_id)
    for message in case.messages:
        hours, minutes = divmod(round((message.at - case.opened_at) / MINUTE), 60)
        print(f"{hours}:{minutes:02}  {message.author:9}{message.body}")
    print(case.reason)


if __name__ == "__main__":
    asyncio.run(main())

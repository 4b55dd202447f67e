"""A debate: two sides take turns until they agree, stop moving, or run out of rounds.

python examples/refund_dispute.py
caseboard serve examples/refund_dispute.py:team
"""

import asyncio

from msgspec import Struct

from caseboard import Closing, Context, Limits, Team, agent, subject
from caseboard.testing import Simulator


@subject("refund.disputed")
class Dispute(Struct):
    price: int
    least: int  # that the buyer will take
    most: int  # that the seller will pay


@subject("refund.demand")
class Demand(Struct):
    amount: int


@subject("refund.offer")
class Offer(Struct):
    amount: int


@subject("refund.settled")
class Refund(Struct):
    amount: int
    agreed: bool


CONCESSION = 20


async def standing(ctx: Context) -> tuple[Dispute, int, int]:
    """The dispute, the buyer's latest demand and the seller's latest offer."""
    dispute = (await ctx.read(Dispute))[0].body
    demand = min((said.body.amount for said in await ctx.read(Demand)), default=dispute.price)
    offer = max((said.body.amount for said in await ctx.read(Offer)), default=0)
    return dispute, demand, offer


@agent
async def buyer(_: Dispute | Offer, ctx: Context) -> Demand | Refund:
    dispute, demand, offer = await standing(ctx)
    demand = max(demand - CONCESSION, dispute.least)
    return Refund(offer, agreed=True) if offer >= demand else Demand(demand)


@agent
async def seller(_: Demand, ctx: Context) -> Offer | Refund:
    dispute, demand, offer = await standing(ctx)
    offer = min(offer + CONCESSION, dispute.most)
    return Refund(demand, agreed=True) if offer >= demand else Offer(offer)


@agent
async def judge(closing: Closing, ctx: Context) -> Refund | None:
    if closing.reason not in ("converged", "max_rounds"):
        return None
    _, demand, offer = await standing(ctx)
    return Refund((demand + offer) // 2, agreed=False)


team = Team(
    "refunds",
    [buyer, seller, judge],
    opens_on=[Dispute],
    ends_on=[Refund],
    limits=Limits(max_rounds=5),
)


async def main() -> None:
    async with Simulator(team) as sim:
        for dispute in Dispute(120, 50, 70), Dispute(120, 100, 20), Dispute(900, 300, 500):
            case = await sim.run(team, dispute)
            said = [m.body for m in case.messages if isinstance(m.body, Demand | Offer)]
            print(dispute)
            print("  " + ", ".join(f"{type(each).__name__.lower()} {each.amount}" for each in said))
            print(f"  {case.reason}: {case.result}")


if __name__ == "__main__":
    asyncio.run(main())

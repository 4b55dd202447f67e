"""A pure event bus: nobody plans and nothing concludes. Agents react to what they subscribe to.

python examples/mention_monitor.py
caseboard serve examples/mention_monitor.py:team
"""

import asyncio

from msgspec import Struct

from caseboard import Context, Limits, Message, Team, agent, subject
from caseboard.testing import Simulator

MINUTE = 60


class Mention(Struct):
    """The body of every event under `mention.`, whichever site it comes from."""

    brand: str
    text: str


@subject("brand.complaint")
class Complaint(Struct):
    text: str


@subject("brand.warning", cited=True)
class Surge(Struct):
    complaints: int


@agent(on="mention.>")
async def listen(mention: Mention) -> Complaint | None:
    unhappy = any(word in mention.text.lower() for word in ("down", "broken", "scam"))
    return Complaint(mention.text) if unhappy else None


@agent(posts=[Surge])
async def watch(latest: Message[Complaint], ctx: Context) -> None:
    recent = [each for each in await ctx.read(Complaint) if each.at > latest.at - 10 * MINUTE]
    if len(recent) >= 3:
        ctx.post(Surge(len(recent)), sources=recent, once="surge")


@agent
async def notify(surge: Surge, ctx: Context) -> None:
    text = f"WARNING: {surge.complaints} complaints about {ctx.key['brand']} in ten minutes"
    await ctx.step("page", print, text)  # a pager would take ctx.turn_id, to drop a repeat


team = Team(
    "mentions",
    [listen, watch, notify],
    opens_on=["mention.>"],
    key=["brand"],
    limits=Limits(linger=30 * MINUTE, deadline=24 * 60 * MINUTE, max_messages=2000),
)

FEED = [  # minutes since the one before, site, mention
    (0, "forum", Mention("acme", "Is the site down?")),
    (1, "news", Mention("globex", "Globex opens a new office")),
    (14, "social", Mention("acme", "Checkout is broken")),
    (2, "social", Mention("globex", "My kettle came broken")),
    (1, "forum", Mention("acme", "Down for me too")),
    (1, "social", Mention("acme", "Charged twice, what a scam")),
    (1, "social", Mention("acme", "Still down")),
]


async def main() -> None:
    async with Simulator(team) as sim:
        for minutes, site, mention in FEED:
            await sim.advance(minutes * MINUTE)
            print(f"{site:7}{mention.brand:7}{mention.text}")
            await sim.publish(f"mention.{site}", mention)
        await sim.advance(60 * MINUTE)
        for case in await sim.cases():
            print(f"After half an hour of quiet, {case.key['brand']}'s case ended as {case.reason}")


if __name__ == "__main__":
    asyncio.run(main())

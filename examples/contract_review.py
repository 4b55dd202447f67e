"""A chain: each agent takes what the one before it posted.

python examples/contract_review.py
caseboard serve examples/contract_review.py:team
"""

import asyncio
import re

from msgspec import Struct

from caseboard import Team, agent, subject
from caseboard.testing import Simulator


@subject("contract.received")
class Contract(Struct):
    text: str


@subject("contract.clauses")
class Clauses(Struct):
    clauses: list[str]


@subject("contract.risks")
class Risks(Struct):
    by_clause: dict[int, str]


@subject("contract.review")
class Review(Struct):
    sign: bool
    changes: list[str]


RED_FLAGS = {
    "unlimited liability": "cap the liability",
    "renews automatically": "ask for notice before renewal",
    "sole discretion": "require the consent of both sides",
}


@agent
async def split(contract: Contract) -> Clauses:
    return Clauses(re.split(r"(?<=\.)\s+", contract.text.strip()))


@agent
async def assess(found: Clauses) -> Risks:
    risks = {}
    for number, clause in enumerate(found.clauses, 1):
        if fixes := [fix for flag, fix in RED_FLAGS.items() if flag in clause.lower()]:
            risks[number] = " and ".join(fixes)
    return Risks(risks)


@agent
async def advise(risks: Risks) -> Review:
    changes = [f"clause {number}: {fix}" for number, fix in risks.by_clause.items()]
    return Review(sign=not changes, changes=changes)


team = Team("contracts", [split, assess, advise], opens_on=[Contract], ends_on=[Review])

LEASE = Contract(
    "Rent is due on the first of the month. The tenant accepts unlimited liability for damage. "
    "The deposit is returned within 30 days. The lease renews automatically each year."
)


async def main() -> None:
    async with Simulator(team) as sim:
        case = await sim.run(team, LEASE)
    print(" -> ".join(turn.agent for turn in case.turns), f"({case.reason})")
    print("Sign it." if case.result.sign else "Do not sign yet:", *case.result.changes, sep="\n  ")


if __name__ == "__main__":
    asyncio.run(main())

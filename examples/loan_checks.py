"""A planner's DAG: each check starts as soon as those that it needs have passed.

python examples/loan_checks.py
caseboard serve examples/loan_checks.py:team
"""

import asyncio

from msgspec import Struct

from caseboard import Context, Team, agent, subject
from caseboard.testing import Simulator


@subject("loan.application")
class Application(Struct):
    amount: int
    income: int
    credit_score: int


@subject("loan.plan")
class Plan(Struct):
    needs: dict[str, list[str]]  # each check, and those that must pass before it


@subject("loan.check")
class Check(Struct):
    name: str


@subject("loan.checked")
class Checked(Struct):
    name: str
    passed: bool


@subject("loan.decision")
class Decision(Struct):
    approved: bool
    failed: list[str]
    unchecked: list[str]


async def ask_bureau(check: str, loan: Application) -> bool:
    """Stands in for the services that do the checking."""
    rules = {"credit": loan.credit_score >= 650, "affordability": loan.amount <= 5 * loan.income}
    return rules.get(check, True)


@agent
async def plan(loan: Application) -> Plan:
    needs = {"identity": [], "credit": ["identity"], "income": ["identity"]}
    needs["affordability"] = ["credit", "income"]
    return Plan(needs | ({"collateral": ["credit"]} if loan.amount > 100_000 else {}))


@agent(posts=[Check])
async def dispatch(_: Plan | Checked, ctx: Context) -> None:
    passed = {done.body.name for done in await ctx.read(Checked) if done.body.passed}
    for name, needs in (await ctx.read(Plan))[0].body.needs.items():
        if passed.issuperset(needs):
            ctx.post(Check(name), once=name)  # several turns may see that it is ready


@agent
async def check(job: Check, ctx: Context) -> Checked:
    loan = (await ctx.read(Application))[0].body
    return Checked(job.name, await ctx.step(job.name, ask_bureau, job.name, loan))


@agent
async def decide(board: list[Plan | Checked]) -> Decision:
    results = {done.name: done.passed for done in board if isinstance(done, Checked)}
    planned = [name for each in board if isinstance(each, Plan) for name in each.needs]
    failed = [name for name in planned if results.get(name) is False]
    unchecked = [name for name in planned if name not in results]
    return Decision(not failed and not unchecked, failed, unchecked)


team = Team("loans", [plan, dispatch, check, decide], opens_on=[Application], ends_on=[Decision])


async def main() -> None:
    async with Simulator(team) as sim:
        for loan in Application(250_000, 80_000, 720), Application(20_000, 45_000, 580):
            case = await sim.run(team, loan)
            print(loan)
            for done in (m.body for m in case.messages if isinstance(m.body, Checked)):
                print(f"  {done.name:14}{'passed' if done.passed else 'FAILED'}")
            print(f"  {case.result}")


if __name__ == "__main__":
    asyncio.run(main())

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

from autogen_core import (
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    TopicId,
    TypeSubscription,
    message_handler,
)

from benchmarks.contenders import PADDING


@dataclass
class Alert:
    id: int
    count: int
    padding: str


class Step(RoutedAgent):
    """Publishes on its next topic whatever `work` makes of an alert."""

    def __init__(self, work, next_topic):
        super().__init__("a step")
        self.work, self.next_topic = work, TopicId(next_topic, "default")

    @message_handler
    async def handle(self, message: Alert, ctx: MessageContext) -> None:
        for alert in self.work(message):
            await self.publish_message(alert, self.next_topic)


@asynccontextmanager
async def start(workload, fsync, folder):
    runtime, waiting, pieces = SingleThreadedAgentRuntime(), {}, {}

    def add_one(alert):
        return [Alert(alert.id, alert.count + 1, alert.padding)]

    def join(alert):
        pieces.setdefault(alert.id, []).append(alert.count)
        complete = len(pieces[alert.id]) == 8
        return [Alert(alert.id, sum(pieces.pop(alert.id)), "")] if complete else []

    def end(alert):
        waiting.pop(alert.id).set_result(alert.count)
        return []

    steps = [add_one] * 5 if workload == "chain5" else [lambda alert: [alert] * 8, add_one, join]
    for n, work in enumerate([*steps, end]):
        await Step.register(runtime, f"step{n}", lambda work=work, n=n: Step(work, f"hop{n + 1}"))
        await runtime.add_subscription(TypeSubscription(f"hop{n}", f"step{n}"))

    async def run(n):
        waiting[n] = result = asyncio.get_running_loop().create_future()
        await runtime.publish_message(Alert(n, n, PADDING), TopicId("hop0", "default"))
        return await result

    runtime.start()
    yield run
    await runtime.stop()

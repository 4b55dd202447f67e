import asyncio
import warnings
from contextlib import asynccontextmanager

from faststream.nats import JStream, NatsBroker
from pydantic import BaseModel

from benchmarks import servers
from benchmarks.contenders import PADDING

# It advises pull consumers, for scaling out. In one process its default, push, is the faster.
warnings.filterwarnings("ignore", "The JetStream Push consumer")


class Alert(BaseModel):
    id: int
    count: int
    padding: str


@asynccontextmanager
async def start(workload, fsync, folder):
    with servers.nats_server(folder, fsync) as server:
        broker, stream, waiting = NatsBroker(server.url, logger=None), JStream("chain"), {}

        def subscriber(hop):
            return broker.subscriber(
                f"hop.{hop}", stream=stream, durable=f"hop{hop}", max_workers=64
            )

        for hop in range(5):

            @subscriber(hop)
            @broker.publisher(f"hop.{hop + 1}", stream=stream)
            async def step(alert: Alert) -> Alert:
                return Alert(id=alert.id, count=alert.count + 1, padding=alert.padding)

        @subscriber(5)
        async def end(alert: Alert) -> None:
            waiting.pop(alert.id).set_result(alert.count)

        async def run(n):
            waiting[n] = result = asyncio.get_running_loop().create_future()
            await broker.publish(Alert(id=n, count=n, padding=PADDING), "hop.0", stream="chain")
            return await result

        await broker.start()
        try:
            yield run
        finally:
            await broker.stop()

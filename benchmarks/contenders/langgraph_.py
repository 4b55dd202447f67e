import operator
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from benchmarks.contenders import PADDING


class State(TypedDict):
    count: int
    padding: str
    pieces: Annotated[list[int], operator.add]


async def step(state):
    return {"count": state["count"] + 1, "padding": state["padding"]}


async def split(state):
    return {}


async def to_branches(state):
    return [Send("branch", state)] * 8


async def branch(state):
    return {"pieces": [state["count"] + 1]}


async def join(state):
    return {"count": sum(state["pieces"])}


def graph_of(workload):
    graph = StateGraph(State)
    if workload == "chain5":
        graph.add_sequence([(f"step{n}", step) for n in range(5)])
        return graph.add_edge(START, "step0").add_edge("step4", END)
    graph.add_node(split).add_node(branch).add_node(join)
    graph.add_edge(START, "split").add_conditional_edges("split", to_branches, ["branch"])
    return graph.add_edge("branch", "join").add_edge("join", END)


@asynccontextmanager
async def start(workload, fsync, folder):
    async with AsyncSqliteSaver.from_conn_string(str(folder / "checkpoints.sqlite")) as saver:
        await saver.setup()
        if not fsync:
            await saver.conn.execute("PRAGMA synchronous = NORMAL")
        graph = graph_of(workload).compile(checkpointer=saver)

        async def run(n):
            state, config = (
                {"count": n, "padding": PADDING},
                {"configurable": {"thread_id": str(n)}},
            )
            # "sync" stores each step before the next begins, as the others here do.
            return (await graph.ainvoke(state, config, durability="sync"))["count"]

        yield run

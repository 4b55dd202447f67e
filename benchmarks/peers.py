"""caseboard against its peers. Rounds are interleaved, so that drift hits all of them alike."""

import json
import subprocess
import sys
from collections import defaultdict
from statistics import median

NAMES = {
    "caseboard": "caseboard",
    "langgraph": "LangGraph, SQLite",
    "dbos": "DBOS, Postgres",
    "faststream": "FastStream, JetStream",
    "autogen": "autogen-core, in memory",
    "floor": "bare JetStream",
}
# (workload, mode, cases at once). FastStream and the floor have no join, so they skip fan8.
RACES = {
    ("chain5", "no-fsync", 64): ["caseboard", "langgraph", "faststream", "autogen", "floor"],
    ("fan8", "no-fsync", 64): ["caseboard", "langgraph", "autogen"],
    ("chain5", "fsync", 64): ["caseboard", "langgraph", "dbos", "faststream", "floor"],
    ("fan8", "fsync", 64): ["caseboard", "langgraph", "dbos"],
    ("chain5", "no-fsync", 1): ["caseboard", "langgraph", "faststream", "autogen", "floor"],
    ("chain5", "fsync", 1): ["caseboard", "langgraph", "dbos"],
}


def race(rounds, seconds, without):
    """Each race's trials, by contender."""
    results = {key: defaultdict(list) for key in RACES}
    for number in range(rounds):
        for key, names in RACES.items():
            for name in names[::-1] if number % 2 else names:
                if name not in without:
                    command = [
                        sys.executable,
                        "-m",
                        "benchmarks.trial",
                        name,
                        *map(str, key),
                        str(seconds),
                    ]
                    output = subprocess.run(
                        command, stdout=subprocess.PIPE, check=True, timeout=300
                    )
                    results[key][name].append(json.loads(output.stdout.splitlines()[-1]))
    return results


def title(key):
    workload, mode, at_once = key
    pace = "one at a time" if at_once == 1 else f"{at_once} at once"
    return f"{workload}, {mode.replace('-', ' ')}, {pace}"


def middle(trials, figure):
    return median(trial[figure] for trial in trials)


def tables(results):
    for key, by_name in results.items():
        yield f"\n### {title(key)}\n"
        yield "| System | cases/s (range) | caseboard is | p50 ms | CPU ms a case | MB |"
        yield "|---|---|---|---|---|---|"
        for name, trials in by_name.items():
            rates = [trial["rate"] for trial in trials]
            ratio = middle(by_name["caseboard"], "rate") / median(rates)
            yield (
                f"| {NAMES[name]} | {median(rates):,.0f} ({min(rates):,.0f}-{max(rates):,.0f}) "
                f"| {ratio:.2f}x | {middle(trials, 'p50_ms'):.1f} "
                f"| {middle(trials, 'cpu_ms'):.2f} | {middle(trials, 'mb'):.0f} |"
            )


def chart(results, path):
    from matplotlib.figure import Figure

    loaded = {key: by_name for key, by_name in results.items() if key[2] > 1}
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    for axes, (key, by_name) in zip(figure.subplots(2, 2).T.flat, loaded.items(), strict=True):
        names = sorted(by_name, key=lambda name: middle(by_name[name], "rate"))
        rates = [middle(by_name[name], "rate") for name in names]
        colours = ["#2563eb" if name == "caseboard" else "#a8b0bd" for name in names]
        bars = axes.barh([NAMES[name] for name in names], rates, color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set_title(f"{title(key)}: cases a second", loc="left", fontsize=10)
        axes.set_xticks([])
        axes.margins(x=0.15)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)

"""Score `rank` on a folder of labelled snapshots, one row a .jsonl or .jsonl.gz file.

Each line is {"name", "cause", "snapshot"}; `cause` is null in a window without a fault.
"""

import argparse
import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from caseboard_agents.rootcause import Snapshot, rank


class Incident(msgspec.Struct):
    cause: str | None
    snapshot: Snapshot
    name: str = ""


def read(path: Path) -> Iterator[Incident]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield msgspec.json.decode(line, type=Incident, strict=False)
            except msgspec.DecodeError as error:
                raise ValueError(f"line {number}: {error}") from error


def share(hits: list[bool]) -> str:
    return f"{sum(hits) / len(hits):.2f} ({sum(hits)}/{len(hits)})" if hits else "-"


def score(path: Path, *, show_misses: bool) -> list[str]:
    first, top_three, quiet = [], [], []
    for incident in read(path):
        named = [suspect.service for suspect in rank(incident.snapshot)][:3]
        if incident.cause is None:
            quiet.append(hit := not named)
        else:
            first.append(hit := incident.cause in named[:1])
            top_three.append(incident.cause in named)
        if show_misses and not hit:
            print(f"{incident.name}: cause {incident.cause}, named {named}", file=sys.stderr)
    return [share(first), share(top_three), share(quiet)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--misses", action="store_true", help="list misses on standard error")
    args = parser.parse_args()
    files = sorted(args.folder.glob("*"))
    paths = [path for path in files if path.name.lower().endswith((".jsonl", ".jsonl.gz"))]
    if not paths:
        parser.error(f"no .jsonl or .jsonl.gz file in {args.folder}")

    rows = [["file", "top-1", "top-3", "quiet: nobody named"]]
    for path in paths:
        try:
            rows.append([path.name, *score(path, show_misses=args.misses)])
        except (OSError, EOFError, ValueError) as error:
            sys.exit(f"{path}: {error}")
    for name, *figures in rows:
        print(f"{name:24}", *(f"{figure:15}" for figure in figures))


if __name__ == "__main__":
    main()

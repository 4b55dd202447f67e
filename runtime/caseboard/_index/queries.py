"""Lists and search."""

import re
import sqlite3
from typing import Any

import msgspec
from msgspec import Raw

from caseboard_protocol import wire
from caseboard_protocol.errors import Invalid

from . import scorecards

_MAX_WORDS = 32
_PAGE_BYTES = 8 * 1024 * 1024


def answer(database: sqlite3.Connection, query: wire.Query, now: float) -> wire.Listing:
    if isinstance(query, wire.Scorecards):
        cards = scorecards.read(database, query, now)
        return wire.Listing([Raw(msgspec.json.encode(card)) for card in cards])
    table = {wire.Cases: "cases", wire.DeadLetters: "letters", wire.Asks: "asks"}[type(query)]
    source, order = table, "seq DESC"
    conditions: dict[str, Any] = {"team = ?": query.team}
    if isinstance(query, wire.DeadLetters) and not query.redriven:
        conditions["(redriven IS NULL) = ?"] = True
    if isinstance(query, wire.Cases):
        # Spelt so that SQLite can use the small index of unclosed cases.
        unclosed = query.state not in (None, "closed")
        conditions["state != 'closed' AND state = ?" if unclosed else "state = ?"] = query.state
        conditions["reason = ?"] = query.reason
        conditions["id >= ?"] = query.prefix
        conditions["id < ?"] = query.prefix and query.prefix + "\U0010ffff"
        if words := _match(query):
            source = "words CROSS JOIN cases ON seq = words.rowid"
            order = "rank" if query.like else "words.rowid DESC"
            conditions["words MATCH ?"] = words
    if query.after:
        after = database.execute(f"SELECT seq FROM {table} WHERE id = ?", (query.after,)).fetchone()
        if not after:
            raise Invalid(f"after={query.after[:120]!r} is not in the list; start from the top")
        conditions["seq < ?"] = after[0]

    used = {condition: value for condition, value in conditions.items() if value is not None}
    where = " AND ".join(used) or "TRUE"
    statement = f"SELECT id, data FROM {source} WHERE {where} ORDER BY {order} LIMIT ?"
    listing, size, last = wire.Listing([]), 0, None
    for row_id, data in database.execute(statement, (*used.values(), query.limit + 1)):
        if len(listing.items) == query.limit or size > _PAGE_BYTES:
            listing.next = last
            break
        listing.items.append(Raw(data))
        size, last = size + len(data), row_id
    return listing


def _match(query: wire.Cases) -> str | None:
    """Only letters and digits reach FTS5, and quoted, so that text is never taken for syntax."""
    if query.like:
        words = list(dict.fromkeys(re.findall(r"[^\W_]+", query.like.lower())))
        return " OR ".join(f'"{word}"' for word in words[:_MAX_WORDS]) or '""'
    if query.search and query.search.strip():
        phrases = (" ".join(re.findall(r"[^\W_]+", term)) for term in query.search.split())
        return " ".join([f'"{phrase}"*' for phrase in phrases if phrase][:_MAX_WORDS]) or '""'
    return None

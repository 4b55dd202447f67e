"""What the supervisor relies on. The simulation means something only if memory and NATS agree."""

import asyncio
from contextlib import aclosing

import pytest

from caseboard import NotFound, Unavailable
from caseboard._ports import NoResponders, Stale
from caseboard._store.blobs import Blobs
from caseboard._store.scan import scan, seek
from tests.support.daemon import eventually


@pytest.fixture
async def backend(join):
    return await join()


def lanes(backend):
    return backend.names.lane("t", "a1"), backend.names.lane("t", "b2")


async def test_a_write_expects_the_stream_sequence_of_its_subjects_last_record(backend):
    log, (a, b) = backend.board, lanes(backend)
    assert (await log.last(a), await log.head()) == (None, 0)
    assert await log.append(a, b"1", expect=0) == 1
    assert await log.append(b, b"2", expect=0) == 2
    for wrong in (0, 2, 7):
        with pytest.raises(Stale):
            await log.append(a, b"no", expect=wrong)
    assert await log.append(a, b"3", expect=1) == 3
    assert ((await log.last(a)).data, await log.head()) == (b"3", 3)


async def test_of_racing_writers_exactly_one_wins(join):
    writers = [await join() for _ in range(3)]
    subject, last = lanes(writers[0])[0], 0
    for _ in range(10):
        racing = [writer.board.append(subject, b"x", expect=last) for writer in writers]
        outcomes = await asyncio.gather(*racing, return_exceptions=True)
        assert sum(isinstance(outcome, Stale) for outcome in outcomes) == 2
        (last,) = (outcome for outcome in outcomes if isinstance(outcome, int))


async def test_overlapping_appends_keep_their_order_and_their_headers(backend):
    subject = backend.names.event("a")
    sent = [
        backend.events.append(subject, b"%d" % n, headers={"X-Name": "größe"}) for n in range(40)
    ]
    assert await asyncio.gather(*sent) == list(range(1, 41))
    records = [record async for record in scan(backend.events, subject)]
    assert [int(record.data) for record in records] == list(range(40))
    assert {record.headers["x-name"] for record in records} == {"größe"}


async def test_first_and_scan_filter_by_subject_and_stop_at_the_end(backend):
    log, (a, b) = backend.board, lanes(backend)
    for n in range(60):
        await log.append(b if n % 2 else a, b"")
    assert (await log.first(b, 3)).seq == 4
    assert (await log.first(backend.names.board("t"), 3)).seq == 3
    assert await log.first(a, 60) is await log.first(">", 61) is None
    assert [r.seq async for r in scan(log, a, 10)] == list(range(11, 60, 2))
    assert [r.seq async for r in scan(log, a, 1, 40)] == list(range(1, 40, 2))
    assert [r.seq async for r in scan(log, a, 1, 60)] == list(range(1, 60, 2))


async def test_seek_finds_the_first_record_of_a_time(backend):
    log, subject = backend.events, backend.names.event("a")
    for _ in range(9):
        await log.append(subject, b"")
        await backend.clock.sleep(0.002)
    sixth = await log.first(subject, 6)
    assert await seek(log, subject, sixth.at - 0.0005) == 6
    assert (await seek(log, subject, 0), await seek(log, subject, sixth.at + 999)) == (1, 10)


async def test_follow_gives_the_backlog_then_what_comes_and_nothing_from_before(backend):
    log, (a, b) = backend.board, lanes(backend)
    await asyncio.gather(*(log.append(a, b"") for _ in range(1500)))
    await log.append(b, b"")
    for after, backlog in ((5, range(6, 1501)), (await log.head() + 1, [])):
        seen, added = [], None
        async with aclosing(log.follow(a, after)) as batches:
            async for batch in batches:
                seen += [record.seq for record in batch]
                if not batch and not added:
                    added = await log.append(a, b"")
                if added in seen:
                    break
        assert seen == [*backlog, added]


async def test_follow_carries_more_bytes_than_one_pull_takes(backend):
    subject = backend.names.event("a")
    for _ in range(40):
        await backend.events.append(subject, b"x" * 500_000)
    assert [record.seq async for record in scan(backend.events, subject)] == list(range(1, 41))


async def test_purge_is_by_subject_and_sequence_and_resets_the_condition(backend):
    log, (a, b) = backend.board, lanes(backend)
    for subject in (a, a, b, a):
        await log.append(subject, b"")
    await log.purge(a, 1)
    assert (await log.first(a, 1)).seq == 1
    await log.purge(a, 4)
    assert [record.seq async for record in scan(log, ">")] == [3, 4]
    await log.purge(a, 5)
    assert (await log.subjects(backend.names.board()), await log.head()) == ([b], 4)
    with pytest.raises(Stale):
        await log.append(a, b"", expect=4)
    assert await log.append(a, b"", expect=0) == 5


async def test_state_keeps_only_each_subjects_last_record(backend):
    subject = backend.names.state("x")
    first = await backend.state.append(subject, b"1", expect=0)
    await backend.state.append(subject, b"2", expect=first)
    assert [record.data async for record in scan(backend.state, subject)] == [b"2"]


async def test_a_blob_comes_back_whole_until_it_is_deleted(backend):
    blobs, data = Blobs(backend), bytes(range(256)) * 30_000
    blob = await blobs.put(data, "case")
    assert (await blobs.get(blob), await blobs.names()) == (data, [blob.name])
    await blobs.delete(blob.name)
    assert await backend.objects.subjects(">") == []
    with pytest.raises(NotFound):
        await blobs.get(blob)


async def test_a_request_tells_nobody_from_silence_and_carries_large_payloads(join):
    asker, answerer = await join(), await join()
    subject = asker.names.agent("t", "a")

    async def outcome(payload, timeout=10):
        try:
            return await asker.bus.request(subject, payload, timeout)
        except Unavailable as error:
            return type(error)

    def reverse(_, payload, respond):
        if payload:
            respond(payload[::-1])

    async def is_now(expected):
        return await outcome(b"ab", 0.5) == expected

    assert await outcome(b"ab") is NoResponders
    leave = await answerer.bus.subscribe(asker.names.agent("t", "*"), reverse)
    await eventually(lambda: is_now(b"ba"))
    assert await outcome(b"", 0.05) is Unavailable
    large = bytes(range(251)) * 20_000
    assert await outcome(large) == large[::-1]
    leave()
    await eventually(lambda: is_now(NoResponders))

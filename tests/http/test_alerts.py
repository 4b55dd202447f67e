"""Alertmanager, Prometheus and Grafana: what each body becomes."""

import codecs
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.http.helpers import DATA, captured, detail

GOOD = {"status": "firing", "labels": {"alertname": "Down"}}


def alert(status, host="a", **more):
    return {"status": status, "labels": {"host": host}, **more}


def told(stored):
    return [(each.subject[6:], each.value["labels"].get("host")) for each in stored]


async def test_the_body_of_an_alert(plain):
    (stored,) = await plain.send("alertmanager", captured("01"))
    sent = json.loads(captured("01"))["alerts"][0]
    assert (stored.subject, stored.event.entity) == ("alert.firing", "db3f2ffe33d35694")
    assert stored.event.id is None
    assert stored.value == {
        "fingerprint": "db3f2ffe33d35694",
        "labels": sent["labels"],
        "annotations": sent["annotations"],
        "starts_at": "2026-12-25T15:23:46.418000Z",
        "ends_at": None,
        "generator_url": sent["generatorURL"],
        "source": "alertmanager",
        "truncated": 0,
        "values": None,
        "links": {},
    }


async def test_a_deliverys_traceparent_goes_with_each_alert(plain):
    trace, body = f"00-{'a1' * 16}-{'b2' * 8}-01", {"alerts": [alert("firing", h) for h in "ab"]}
    stored = await plain.send("alertmanager", body, {"traceparent": trace})
    assert [each.event.traceparent for each in stored] == [trace, trace]


@pytest.mark.parametrize("number", [f"{n:02}" for n in range(1, 13)])
async def test_captured_notifications_with_and_without_fingerprints(plain, number):
    body = json.loads(captured(number))
    expected = {
        each["fingerprint"]: (f"alert.{each['status']}", each["labels"], each["annotations"])
        for each in body["alerts"]
    }
    for each in body["alerts"]:
        del each["fingerprint"]
    for sent in (captured(number), body):
        stored = await plain.send("alertmanager", sent)
        got = {
            e.event.entity: (e.subject, e.value["labels"], e.value["annotations"]) for e in stored
        }
        assert (got, len(stored)) == (expected, len(expected))
        assert {each.value["truncated"] for each in stored} == {5 if number == "08" else 0}


@pytest.mark.parametrize("number", ["13", "14"])
async def test_prometheus_says_firing_by_an_end_in_the_future(plain, number):
    first, second = body = json.loads(captured(number))
    first["endsAt"] = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    second["endsAt"] = (datetime.now(UTC) - timedelta(seconds=1)).isoformat()
    firing, resolved = await plain.send("alertmanager/api/v2/alerts", body)
    assert (firing.subject, firing.value["ends_at"]) == ("alert.firing", None)
    assert (resolved.subject, resolved.value["labels"]) == ("alert.resolved", second["labels"])
    by_alertmanager = {each["fingerprint"] for each in json.loads(captured("02"))["alerts"]}
    assert {firing.event.entity, resolved.event.entity} <= by_alertmanager


@pytest.mark.parametrize("method", ["POST", "PUT"])
async def test_grafana(plain, method):
    body = json.loads((DATA / "sequences/false-resolve-same-start.json").read_text())["posts"][0]
    body["alerts"][0]["panelURL"] = "http://grafana.example/d/1?viewPanel=2"
    (stored,) = await plain.send("grafana", body, method=method)
    assert stored.value["source"] == "grafana"
    assert stored.value["values"] == {"A": 7.5}
    assert stored.value["links"] == {"panel": "http://grafana.example/d/1?viewPanel=2"}


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-01T03:00:00Z",
        "2026-03-01T03:00:00.000000999Z",
        "2026-03-01t03:00:00z",
        "2026-03-01T11:00:00+08:00",
        "2026-02-28T22:00:00-0500",
        " 2026-03-01 03:00:00 ",
        "2026-03-01 03:00:00 UTC",
        "2026-03-01 04:00:00 +0100 CET",
        "2026-03-01 07:00:00 +0400 +04",
        "2026-03-01 03:00:00 +0000 UTC m=+12.000000001",
        1772334000,
        "1772334000000",
        1772334000000000000,
    ],
)
async def test_spellings_of_one_time(plain, written):
    (stored,) = await plain.send("alertmanager", [GOOD | {"startsAt": written}])
    assert stored.value["starts_at"] == "2026-03-01T03:00:00Z"


@pytest.mark.parametrize(
    "never",
    [None, "", 0, "0001-01-01T00:00:00Z", "0000-12-31T19:00:00-05:00", "1970-01-01T01:00:00+01:00"],
)
async def test_zero_times(plain, never):
    (stored,) = await plain.send("alertmanager", [{"labels": {"a": "b"}, "endsAt": never}])
    assert (stored.subject, stored.value["ends_at"]) == ("alert.firing", None)


async def test_loose_spelling_is_ordinary(plain):
    clean = {"alerts": [{"status": "resolved", "labels": {"port": "80", "名": "値", "up": "true"}}]}
    loose = {
        "Alerts": [
            {
                "Status": " RESOLVED",
                "Labels": {"up": True, "port": 80, "名": "値", "gone": None, "empty": ""},
                "annotations": [],
                "fingerprint": None,
                "generator_url": None,
                "new": {"field": 1},
            }
        ],
        "truncatedAlerts": None,
    }
    (expected,) = await plain.send("alertmanager", clean)
    saved = codecs.BOM_UTF8 + json.dumps(loose, indent=1).replace("\n", "\r\n").encode()
    (stored,) = await plain.send("alertmanager/", saved)
    assert (stored.subject, stored.value) == (expected.subject, expected.value)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("text", "an alert must be a JSON object"),
        (None, "neither labels nor a fingerprint"),
        ({"labels": "a=b"}, "`labels` must be a JSON object"),
        (GOOD | {"status": "pen\r\nding é"}, "`status` is 'pen\\r\\nding é'"),
        (GOOD | {"startsAt": "01/02/2026"}, "`startsAt` is '01/02/2026'"),
        (GOOD | {"endsAt": "9999-12-31T23:59:59-05:00"}, "`endsAt` is"),
        (GOOD | {"fingerprint": "a\r\nb"}, "printable"),
        ({"labels": 1, "padding": "x" * 100_000}, "`labels` must be"),
    ],
)
async def test_a_bad_alert_leaves_its_neighbours_alone(plain, bad, cause):
    body = {"alerts": [alert("firing", "a"), bad, alert("firing", "b")]}
    *good, letter = await plain.send("alertmanager", body)
    assert told(good) == [("firing", "a"), ("firing", "b")]
    assert cause in letter.event.error


@pytest.mark.parametrize("body", [{}, {"alerts": "none"}, {"alerts": {}}, 7, None])
async def test_a_body_that_is_no_notification(plain, body):
    assert "`alerts`" in await plain.refused(400, "alertmanager", body)


async def test_no_alerts_and_too_many(plain):
    assert await plain.send("alertmanager", {"alerts": []}) == []
    assert "100,000" in await plain.refused(413, "alertmanager", [1] * 100_001)


async def test_firing_goes_first_but_each_alert_keeps_its_order(plain):
    sent = [("resolved", "a"), ("firing", "b"), ("firing", "a"), ("resolved", "b"), ("firing", "c")]
    stored = await plain.send("alertmanager", [alert(*each) for each in sent])
    assert told(stored) == [sent[1], sent[4], sent[0], sent[2], sent[3]]


async def test_the_resolve_of_an_earlier_outage_does_not_end_this_one(plain):
    again = alert("firing", startsAt="2026-03-01T03:11:00Z")
    old = alert("resolved", endsAt="2026-03-01T03:05:00Z")
    new = alert("resolved", endsAt="2026-03-01T03:11:00Z")
    firing, resolved = ("firing", "a"), ("resolved", "a")
    assert told(await plain.send("alertmanager", [again, old])) == [firing]
    assert told(await plain.send("alertmanager", [old, again])) == [resolved, firing]
    assert told(await plain.send("alertmanager", [again, new])) == [firing, resolved]


async def test_replicas_are_one_alert_that_fires_while_either_does(recipes):
    body = json.loads(captured("11"))
    first, second = await recipes.send("alertmanager", body)
    assert first.event.entity == second.event.entity == first.value["fingerprint"]
    assert "replica" not in first.value["labels"]
    for statuses, expected in [
        (("firing", "resolved"), ["alert.firing"]),
        (("resolved", "firing"), ["alert.firing"]),
        (("resolved", "resolved"), ["alert.resolved"] * 2),
    ]:
        body["alerts"][0]["status"], body["alerts"][1]["status"] = statuses
        stored = await recipes.send("alertmanager", body)
        assert [each.subject for each in stored] == expected
        assert {each.event.entity for each in stored} == {first.event.entity}


async def test_an_unknown_hook_and_a_wrong_method(plain):
    assert "alertmanager, grafana" in await plain.refused(404, "datadog", {})
    assert "GET" in detail(await plain.http.get("/v1/hooks/alertmanager"), 405)


async def test_an_emoji_that_its_sender_cut_in_half_loses_no_alert(plain):
    sent = ["cut \ud83d...", "\ude00 cut", "whole 😀", r"spelt \ud83d", "\\\ud83d😀"]
    stored = await plain.send("alertmanager", [alert("firing", host) for host in sent])
    hosts = [each.value["labels"]["host"] for each in stored]
    assert hosts == ["cut \ufffd...", "\ufffd cut", "whole 😀", r"spelt \ud83d", "\\\ufffd😀"]

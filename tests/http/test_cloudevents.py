import base64

import pytest
from cloudevents.core.bindings import http
from cloudevents.core.v1.event import CloudEvent

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
EVENT = {"specversion": "1.0", "id": "1", "source": "/shop", "type": "com.shop.order"}
BATCH = {"Content-Type": "application/cloudevents-batch+json"}


@pytest.mark.parametrize(
    ("kind", "data", "body"),
    [
        ("application/json", {"order": "é"}, {"order": "é"}),
        ("application/vnd.shop+json; charset=utf-8", {"order": 1}, {"order": 1}),
        ("text/plain", "héllo", "héllo"),
        ("application/octet-stream", b"\xff\x00", {"data_base64": "/wA="}),
        ("application/json", None, None),
    ],
)
async def test_both_modes_of_the_sdk_give_the_same_event(plain, kind, data, body):
    more = {"source": "/café 100%", "traceparent": TRACE, "caseboardentity": "order é"}
    event = CloudEvent(EVENT | more | {"datacontenttype": kind}, data)
    ids = set()
    for message in (http.to_structured_event(event), http.to_binary_event(event)):
        (stored,) = await plain.send("cloudevents", message.body, message.headers)
        assert (stored.subject, stored.value) == ("com.shop.order", body)
        assert (stored.event.entity, stored.event.traceparent) == ("order é", TRACE)
        ids.add(stored.event.id)
    assert len(ids) == 1


async def test_a_batch_keeps_its_order_and_survives_bad_members(plain):
    batch = [
        EVENT | {"data": 1, "subject": "same", "time": None},
        EVENT | {"id": None},
        EVENT | {"type": "urn:shop:order"},
        EVENT | {"data_base64": "?"},
        EVENT | {"source": "/other", "data_base64": base64.b64encode(b"[2]").decode()},
    ]
    first, no_id, bad_type, bad_data, last = await plain.send("cloudevents", batch, BATCH)
    assert (first.value, last.value, first.event.entity) == (1, [2], None)
    assert first.event.id != last.event.id
    assert (no_id.subject, bad_type.subject) == ("com.shop.order", "caseboard.rejected")
    assert "needs `id`" in no_id.event.error
    assert "bad subject 'urn:shop:order'" in bad_type.event.error
    assert "base64" in bad_data.event.error
    assert await plain.send("cloudevents", [], BATCH) == []


@pytest.mark.parametrize("kind", ["a b", "a.*", "a..b", "urn:x", "caseboard.closing"])
async def test_a_type_that_is_no_subject_is_refused(plain, kind):
    assert "bad subject" in await plain.refused(400, "cloudevents", EVENT | {"type": kind})


async def test_binary_mode_names_what_is_wrong(plain):
    headers = {"ce-id": "1", "ce-type": "a", "Content-Type": "application/json"}
    assert "ce-source" in await plain.refused(400, "cloudevents", {}, headers)
    assert "JSON" in await plain.refused(400, "cloudevents", b"{", headers | {"ce-source": "s"})


async def test_the_handshake(plain):
    asking = {"WebHook-Request-Origin": "events.example"}
    response = await plain.http.options("/v1/hooks/cloudevents", headers=asking)
    assert response.headers["webhook-allowed-origin"] == "*"
    assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize(
    ("data", "body"),
    [(b'{"a": 1}', {"a": 1}), (b"hello", "hello"), (b"\xff\x00", {"data_base64": "/wA="})],
)
async def test_data_needs_no_content_type(plain, data, body):
    headers = {f"ce-{name}": value for name, value in EVENT.items()}
    (binary,) = await plain.send("cloudevents", data, headers)
    sent = EVENT | {"data_base64": base64.b64encode(data).decode()}
    (structured,) = await plain.send("cloudevents", sent)
    assert binary.value == structured.value == body


@pytest.mark.parametrize("written", ["a%20%22%C3%A9%22", r'"a \"%C3%A9\""', 'a "é"'])
async def test_a_header_may_be_percent_encoded_quoted_or_plain(plain, written):
    headers = {f"ce-{name}": value for name, value in EVENT.items()}
    (stored,) = await plain.send(
        "cloudevents", {}, headers | {"ce-caseboardentity": written.encode()}
    )
    assert stored.event.entity == 'a "é"'

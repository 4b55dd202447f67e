import json
from urllib.parse import urlencode

import pytest

from tests.http.helpers import signature

STATUS = {"X-GitHub-Event": "deployment_status", "X-GitHub-Delivery": "d1"}


def deployment(payload=None, number=7):
    return {
        "action": "created",
        "deployment_status": {
            "id": number,
            "state": "success",
            "environment": "prod é=100% +&",
            "created_at": "2026-03-01T03:00:00Z",
            "target_url": "",
            "log_url": "https://ci.example/7",
            "creator": {"login": "robot"},
        },
        "deployment": {
            "sha": "ab12",
            "ref": "main",
            "payload": payload,
            "creator": {"login": "dev"},
        },
        "repository": {"name": "cart", "full_name": "shop/cart"},
    }


async def test_json_and_form_give_the_same_event(recipes):
    as_json = json.dumps(deployment(), ensure_ascii=False).encode()
    ids = set()
    for body in (as_json, urlencode({"payload": as_json}).encode()):
        signed = {"X-Hub-Signature-256": f"sha256={signature('github-secret', body)}"}
        (stored,) = await recipes.send("github", body, STATUS | signed)
        assert stored.subject == "deploy.status"
        assert stored.value == {
            "service": "cart",
            "environment": "prod é=100% +&",
            "state": "success",
            "ref": "main",
            "sha": "ab12",
            "repository": "shop/cart",
            "url": "https://ci.example/7",
            "at": "2026-03-01T03:00:00Z",
            "creator": "dev",
        }
        ids.add(stored.event.id)
    assert len(ids) == 1


async def test_each_status_has_its_own_id(plain):
    stored = [await plain.send("github", deployment(number=n), STATUS) for n in (1, 2)]
    assert stored[0][0].event.id != stored[1][0].event.id


@pytest.mark.parametrize(
    ("payload", "service"),
    [({"service": "api"}, "api"), ('{"service": "api"}', "api"), ("note", "cart"), ({}, "cart")],
)
async def test_the_payload_may_name_the_service(plain, payload, service):
    (stored,) = await plain.send("github", deployment(payload), STATUS)
    assert stored.value["service"] == service


@pytest.mark.parametrize("kind", ["ping", "push", "deployment"])
async def test_other_events_store_nothing(plain, kind):
    assert await plain.send("github", {"zen": "hello"}, {"X-GitHub-Event": kind}) == []


async def test_a_broken_status_is_kept_as_a_dead_letter(plain):
    (stored,) = await plain.send("github", deployment() | {"deployment_status": None}, STATUS)
    assert stored.subject == "deploy.status"
    assert "deployment_status.state" in stored.event.error

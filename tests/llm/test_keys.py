"""Provider keys, and where their secrets may go."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import Client, eventually, generation
from tests.support.providers import Provider, add_key, approve, create_judge
from tests.support.servers import API_KEY, serving

KEYS = "llm_analytics/provider_keys/"
SECRET = "sk-live-0123456789abcdef"


def test_a_secret_is_masked_in_replies_and_encrypted_on_disk(server, assay, provider):
    key = add_key(assay, provider, api_key=f" {SECRET}\n")

    assert (key["state"], key["api_key_masked"]) == ("ok", "sk-l...cdef")
    assert provider.listings[0].headers["authorization"] == f"Bearer {SECRET}"
    assert SECRET not in str([key, assay.get(KEYS), assay.get("llm_analytics/evaluation_config/")])
    assert not any(SECRET.encode() in file.read_bytes() for file in server.settings.data.glob("assay.db*"))


def test_a_key_that_is_refused_is_not_saved_or_echoed(assay, provider):
    provider.secret = "another"

    error = add_key(assay, provider, api_key=SECRET, status=400)

    assert (error["code"], error["attr"]) == ("provider_key_invalid", "api_key")
    assert SECRET not in error["detail"]
    assert assay.get(KEYS)["count"] == 0


def test_a_stored_secret_never_goes_to_a_changed_address(assay, provider):
    key = add_key(assay, provider, api_key=SECRET)
    with Provider() as other:
        assert assay.patch(f"{KEYS}{key['id']}/", {"base_url": other.url}, 400)["attr"] == "api_key"
        moved = assay.patch(f"{KEYS}{key['id']}/", {"base_url": other.url, "api_key": None})

    assert moved["api_key_masked"] is None
    assert SECRET not in str(other.listings)


def test_a_key_can_be_sent_back_as_it_was_read_and_keeps_its_secret(assay, provider):
    provider.secret = SECRET
    key = add_key(assay, provider, api_key=SECRET)

    assert assay.patch(f"{KEYS}{key['id']}/", key | {"concurrency": 3})["concurrency"] == 3
    assert assay.post(f"{KEYS}{key['id']}/validate/")["state"] == "ok"


@pytest.mark.parametrize(
    ("fields", "attr"),
    [
        ({"provider": "ollama"}, "provider"),
        ({"base_url": None}, "base_url"),
        ({"base_url": "localhost:11434"}, "base_url"),
        ({"base_url": f"http://me:{SECRET}@127.0.0.1/v1"}, "base_url"),
        ({"api_key": f"{SECRET}\nX: y"}, "api_key"),
        ({"concurrency": 0}, "concurrency"),
    ],
)
def test_bad_settings_are_refused_by_name(assay, provider, fields, attr):
    error = add_key(assay, provider, status=400, **fields)

    assert error["attr"] == attr
    assert SECRET not in error["detail"]


def test_edits_of_a_key_at_once_are_all_kept(assay, key):
    path = f"llm_analytics/provider_keys/{key['id']}/"
    for number in range(1, 6):
        edits = {"name": str(number), "concurrency": number, "timeout_seconds": number}
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda edit: assay.patch(path, dict([edit])), edits.items()))
        assert edits.items() <= assay.get(path).items()


def test_the_active_key_serves_judges_that_pin_none(assay, provider):
    first, second = (add_key(assay, provider, api_key=name) for name in ("first", "second"))
    free = create_judge(assay, first, enabled=False)
    pinned = create_judge(assay, first, enabled=False, options={"provider_key_id": first["id"]})
    assay.send(event := generation())

    config = assay.post("llm_analytics/evaluation_config/set_active_key/", {"key_id": second["id"]})
    assay.run(free, event), assay.run(pinned, event)

    assert config["active_provider_key"]["id"] == second["id"]
    assert [call.headers["authorization"] for call in provider.calls] == ["Bearer second", "Bearer first"]
    assert assay.get(f"{KEYS}{first['id']}/dependent_configs/")["evaluations"][0]["id"] == pinned["id"]
    assay.post("llm_analytics/evaluation_config/set_active_key/", {"key_id": "none"}, 404)


def test_deleting_the_key_pauses_until_there_is_another(assay, provider, key):
    judge = create_judge(assay, key)
    assay.delete(f"{KEYS}{key['id']}/")
    assay.send(generation())
    eventually(lambda: assay.get(f"evaluations/{judge['id']}/")["status_reason"] == "provider_key_required")

    add_key(assay, provider)
    assert assay.settled(judge)["counts"]["pass"] == 1


@pytest.mark.parametrize("change", ["edit", "replace"])
def test_an_outdated_key_finishes_its_call_and_hangs_up(assay, provider, key, change):
    judge, event, moved = create_judge(assay, key, enabled=False), generation(), threading.Event()
    provider.answer = lambda _: moved.wait(30) and None
    assay.send(event)

    def outcome():
        body = {"evaluation_id": judge["id"], "target_event_id": event["uuid"]}
        return assay.post("evaluation_runs/", body, 202)["result"]["outcome"]

    with Provider() as other, ThreadPoolExecutor(1) as pool:
        under_way = pool.submit(outcome)
        eventually(lambda: provider.calls)
        if change == "edit":
            assay.patch(f"{KEYS}{key['id']}/", {"base_url": other.url, "api_key": None})
        else:
            add_key(assay, other)
            assay.delete(f"{KEYS}{key['id']}/")
        assert outcome() == "pass"
        moved.set()

        assert (under_way.result(), len(provider.calls), len(other.calls)) == ("pass", 1, 1)
        eventually(lambda: provider.connections == 0, seconds=10)


def test_models_come_from_the_provider_or_else_from_the_price_table(assay, key):
    reader = assay.with_scopes("llm_analytics:read")

    assert reader.get("llm_analytics/models/")["models"] == [
        {"id": "judge-1", "provider": "openai_compatible"}
    ]
    listed = reader.get("llm_analytics/models/", provider="anthropic")
    assert listed["providers"][0]["requires_provider_key"] and "claude" in listed["models"][0]["id"]
    reader.get("llm_analytics/models/", 400, provider="openai", key_id=key["id"])
    reader.get(KEYS, 403)


def test_the_usual_environment_variables_work_and_stay_with_their_address(tmp_path, monkeypatch):
    with Provider(secret=SECRET) as provider, Provider() as other:
        monkeypatch.setenv("OPENAI_API_KEY", SECRET)
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        with serving(tmp_path) as server:
            assay = Client(server.settings.url, API_KEY)
            approve(assay)
            [key] = assay.get(KEYS)["results"]
            judges = [create_judge(assay, key), create_judge(assay, add_key(assay, other))]
            assay.send(generation())

            assert [assay.settled(judge)["counts"]["pass"] for judge in judges] == [1, 1]
            assert (key["source"], key["name"]) == ("environment", "OPENAI_API_KEY")
            assert SECRET not in str(other.calls + other.listings)
            assay.patch(f"{KEYS}{key['id']}/", {"base_url": other.url}, 400)

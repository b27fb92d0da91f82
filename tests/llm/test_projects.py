import threading

from tests.support.client import eventually, generation
from tests.support.providers import create_judge
from tests.support.servers import new_project


def test_a_change_of_settings_leaves_the_calls_of_other_projects_alone(assay, provider, key):
    judge, changed = create_judge(assay, key), threading.Event()
    provider.answer = lambda call: changed.wait(50) and None
    assay.send(generation())
    eventually(lambda: provider.calls)
    new_project(assay.url).patch("", {"daily_call_cap": 5})
    changed.set()
    assert assay.settled(judge)["counts"]["pass"] == 1
    assert len(provider.calls) == 1


def test_a_judge_names_its_pinned_key_and_takes_that_back_unchanged(assay, key):
    judge = create_judge(assay, key, options={"provider_key_id": key["id"]})
    assert judge["model_configuration"]["provider_key_name"] == "Loopback"
    assert assay.patch(f"evaluations/{judge['id']}/", judge) == judge
    assert create_judge(assay, key)["model_configuration"]["provider_key_name"] is None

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

from tests.ingest.test_live import where
from tests.support.client import eventually, generation
from tests.support.providers import HANG, create_judge


def test_narrowing_the_conditions_spares_the_calls_for_what_is_queued(assay, provider, key):
    judge = create_judge(assay, key)
    provider.answer = lambda call: None if "Edited" in call.system else HANG
    assay.send(*(generation(team=team) for team in "abbb" * 10))
    eventually(lambda: provider.running)
    assay.edit(judge, conditions=[where("team", "a")], evaluation_config={"prompt": "Edited"})

    coverage = assay.settled(judge)["coverage"]
    assert (coverage["seen"], coverage["scored"], coverage["filtered_out"]) == (40, 10, 30)
    assert sum("Edited" in call.system for call in provider.calls) == 10


def test_lowering_the_sample_counts_what_was_queued_as_sampled_out(assay, provider, key):
    judge, events = create_judge(assay, key), [generation() for _ in range(5)]
    provider.answer = lambda call: HANG
    assay.send(*events)
    eventually(lambda: provider.running)
    assay.edit(judge, conditions=[{"rollout_percentage": 0}])

    coverage = assay.settled(judge)["coverage"]
    assert (coverage["seen"], coverage["sampled_out"], coverage["filtered_out"]) == (5, 5, 0)
    [fate] = assay.get(f"generations/{events[0]['uuid']}/evaluations/")["evaluations"]
    assert fate["status"] == "sampled_out"

from tests.scoring.test_live import where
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

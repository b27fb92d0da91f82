from datetime import timedelta
from unittest.mock import patch

from assay.scoring.history import HistoryWalk
from tests.support.client import generation


def test_rare_targets_are_reached_in_few_queries(assay):
    saved = assay.hog("return true", conditions=[{"properties": [{"key": "plan", "value": "pro"}]}])
    rare = [generation(ago=timedelta(days=1, seconds=age), plan="pro") for age in range(30)]
    assay.send(*rare, *(generation() for _ in range(500)))
    with patch.object(HistoryWalk, "page", autospec=True, side_effect=HistoryWalk.page) as page:
        reply = assay.post(f"evaluations/{saved['id']}/compare/", {"source": "return false", "limit": 20})
    assert (reply["compared"], reply["flipped"], reply["complete"]) == (30, 30, True)
    assert [flip["sample_id"] for flip in reply["flips"]] == [event["uuid"] for event in rare[:20]]
    assert page.call_count < 10

from datetime import timedelta

from tests.scoring.backfill.test_backfill import backfill
from tests.support.client import eventually, generation


def test_a_backfill_of_a_queue_that_was_called_off_is_in_no_automatic_report(assay):
    check = assay.hog("return false", target="trace", target_config={"window_seconds": 600})
    assay.send(*(generation(ago=timedelta(hours=1)) for _ in range(3)))
    assay.edit(check, enabled=False)
    assert assay.settled(check)["coverage"]["not_attempted"] == 3
    assay.edit(check, enabled=True, target_config={"window_seconds": 1})
    reports = "llm_analytics/evaluation_reports/"
    report = assay.post(reports, {"evaluation": check["id"], "trigger_threshold": 1})

    assert backfill(assay, check)["dispatched_count"] == 3
    assay.send(generation())
    [figures] = eventually(
        lambda: [
            run["metadata"]
            for run in assay.get(f"{reports}{report['id']}/runs/")["results"]
            if run["metadata"]
        ]
    )
    assert figures["total_runs"] == 1

"""Short ways to make and read reports in tests."""

from tests.support.client import eventually, generation

REPORTS = "llm_analytics/evaluation_reports/"
ALERTS = "llm_analytics/evaluation_alerts/"
PASSES_WHEN_OK = "print(reply_text); return reply_text == 'ok'"


def replies(ok=0, bad=0, saying="Too long", **fields):
    return [generation(text, **fields) for text in ["ok"] * ok + [saying] * bad]


def add_report(assay, evaluation, *targets, status=201, **fields):
    body = {"evaluation": evaluation["id"], "delivery_targets": targets} | fields
    return assay.post(REPORTS, body, status)


def runs(assay, report):
    return assay.get(f"{REPORTS}{report['id']}/runs/", limit=1000)["results"]


def read_run(assay, run, until=lambda run: run["delivery_status"] != "pending"):
    def current():
        found = assay.get(f"{REPORTS}{run['report']}/runs/{run['id']}/")
        return until(found) and found

    return eventually(current)


def generate(assay, report, **period):
    """The run, once each target has been tried."""
    return read_run(assay, assay.post(f"{REPORTS}{report['id']}/generate/", period, 202))

"""A data folder with one of everything, and what the API said of it when it was made.

`python -m tests.store.format_sample` adds the current format's to `formats/`. Never replace an earlier one.
"""

import json
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from assay.capture.posthog import read_event
from assay.settings import Settings
from assay.store.folder import FORMAT_VERSION
from assay.store.store import Store
from assay.times import now_micros
from tests.support.client import eventually, generation
from tests.support.furnishing import furnish
from tests.support.providers import Provider, add_key
from tests.support.servers import serving

FORMATS = Path(__file__).with_name("formats")
SECRET = "sk-sealed-in-the-sample"
WAITING = "This one was still in the inbox."
QUERIES = [
    "SELECT uuid, event, timestamp, distinct_id, properties FROM events ORDER BY uuid",
    "SELECT uuid, timestamp, properties FROM superseded_results ORDER BY uuid",
]


def fill(server, provider):
    """Returns the paths that show what it stored."""
    furnished = furnish(server, provider)
    assay, ids = furnished.assay, furnished.ids
    hog, judge, _ = ({"id": id} for id in ids["evaluations"])
    add_key(assay, provider, name="sealed", api_key=SECRET)
    options = [{"key": "a", "label": "A"}]
    assay.hog("return 'a'", output_type="categorical", output_config={"options": options})
    assay.hog(
        "return 1 / 0", conditions=[{"rollout_percentage": 100, "properties": [{"key": "plan", "value": 1}]}]
    )
    assay.hog(
        "return true", name="settling", target="session", target_config={"quiet_period_seconds": 86_400}
    )
    mood = assay.post("evaluations/", {"name": "mood", "evaluation_type": "sentiment", "enabled": True})
    event = generation("你好", "Thanks, that is great!", plan=1, properties={"$ai_session_id": "visit"})
    assay.send(event, {"event": "$pageview", "distinct_id": "u"}, {"event": "$ai_evaluation"})
    eventually(lambda: assay.results(mood))
    assay.edit(hog, evaluation_config={"source": "return true"})
    assay.run(hog, event)
    assay.run(judge, event)
    assay.post("/api/projects/", {"name": "Second", "timezone": "Asia/Tokyo"})
    return [
        *("/api/organizations/@current/", "/api/projects/", "api_keys/", "integrations/"),
        *("evaluations/", "evaluation_directories/"),
        *(f"llm_analytics/{name}/" for name in ("provider_keys", "evaluation_reports", "evaluation_alerts")),
        f"llm_analytics/evaluation_reports/{ids['evaluation_reports'][0]}/runs/",
        *(f"evaluations/{hog['id']}/{name}/" for name in ("versions", "activity", "backfills", "labels")),
        f"generations/{event['uuid']}/evaluations/",
    ], assay


def make():
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        with (
            serving(data, sentiment_model="vader", public_url="http://sample") as server,
            Provider() as provider,
        ):
            paths, assay = fill(server, provider)
            replies = {path: assay.get(path) for path in paths} | {
                query: assay.sql(query) for query in QUERIES
            }
        with closing(Store(Settings(data=data))) as store:
            store.inbox.append(2, [read_event(generation(WAITING), now_micros())]).result()
        Path(scratch, "replies.json").write_text(json.dumps(replies))
        with tarfile.open(FORMATS / f"{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
            archive.add(scratch, ".")


if __name__ == "__main__":
    make()

"""A data folder and a backup with one of everything, and what the API said of them when they were made.

At a release with a new format, `python -m tests.store.format_sample` adds its samples to `formats/`. Never
replace an earlier one.
"""

import json
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from assay.backup.snapshot import back_up
from assay.capture.posthog import read_event
from assay.events.packing import pack
from assay.scoring.notices import notify_once_a_day
from assay.store.folder import FORMAT_VERSION
from assay.store.store import Store
from assay.times import now_micros
from tests.support.client import eventually, generation
from tests.support.furnishing import furnish
from tests.support.providers import Provider, add_key
from tests.support.receivers import Receiver
from tests.support.reporting import add_report, generate
from tests.support.servers import serving, settings_for

FORMATS = Path(__file__).with_name("formats")
SETTINGS = {"sentiment_model": "vader", "public_url": "http://sample", "allow_private_webhooks": True}
BACKUP_KEY = "the key that opens the sample backups"
SECRET = "sk-sealed-in-the-sample"
WAITING = "This one was still in the inbox."
QUERIES = [
    "SELECT uuid, event, timestamp, distinct_id, properties FROM events ORDER BY uuid",
    "SELECT uuid, timestamp, properties FROM superseded_results ORDER BY uuid",
]


def fill(server, provider, receiver):
    """Returns the paths that show what it stored."""
    furnished = furnish(server, provider)
    assay, ids = furnished.assay, furnished.ids
    hog, judge, score = ({"id": id} for id in ids["evaluations"])
    sealed = add_key(assay, provider, name="sealed", api_key=SECRET)
    assay.post("llm_analytics/evaluation_config/set_active_key/", {"key_id": sealed["id"]})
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
    assay.send(generation(properties={"$ai_session_id": "nul \0 in an id"}), erased := generation())
    assay.post("erasures/", {"trace_id": erased["properties"]["$ai_trace_id"]})
    hook = {"type": "webhook", "url": f"{receiver.url}/hook"}
    generate(assay, add_report(assay, mood, hook, max_sample_size=0, enabled=False))
    eventually(lambda: len(assay.results(mood)) == 2)
    evaluation = server.services.evaluations.get(1, score["id"])
    notify_once_a_day(server.services.store, evaluation, "provider_unavailable", "It was down.")
    assay.post("/api/projects/", {"name": "Second", "timezone": "Asia/Tokyo"})
    return [
        *("/api/organizations/@current/", "/api/projects/", "api_keys/", "integrations/"),
        *("evaluations/", "evaluation_directories/"),
        *(f"llm_analytics/{name}/" for name in ("provider_keys", "evaluation_reports", "evaluation_alerts")),
        f"llm_analytics/evaluation_reports/{ids['evaluation_reports'][0]}/runs/",
        *(f"evaluations/{hog['id']}/{name}/" for name in ("versions", "activity", "backfills", "labels")),
        f"generations/{event['uuid']}/evaluations/",
    ], assay


def make_folder(data, **settings):
    """Returns the replies, by path or query."""
    with serving(data, **SETTINGS, **settings) as server, Provider() as provider, Receiver() as receiver:
        paths, assay = fill(server, provider, receiver)
        replies = {path: assay.get(path) for path in paths} | {query: assay.sql(query) for query in QUERIES}
    with closing(Store(settings_for(data, **settings))) as store:
        store.inbox.appender.append(2, [pack([read_event(generation(WAITING), now_micros())])]).result()
    return replies


def save_folder(into):
    with tempfile.TemporaryDirectory() as scratch:
        replies = make_folder(Path(scratch, "data"))
        Path(scratch, "replies.json").write_text(json.dumps(replies))
        with tarfile.open(into / f"{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
            archive.add(scratch, ".")


def save_backup(into):
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        replies = make_folder(data, secret_key=BACKUP_KEY)
        with (
            closing(Store(settings_for(data, secret_key=BACKUP_KEY))) as store,
            (into / f"{FORMAT_VERSION}.backup").open("xb") as file,
        ):
            file.writelines(back_up(store))
    (into / f"{FORMAT_VERSION}.backup.json").write_text(json.dumps(replies))


if __name__ == "__main__":
    save_folder(FORMATS)
    save_backup(FORMATS)

import os
import re
import subprocess
import sys

import httpx2

from tests.support.client import Client, eventually
from tests.support.servers import free_port


def test_the_demo_finds_its_regression_ignores_the_users_settings_and_leaves_nothing(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    port, own_data, log = free_port(), tmp_path / "own", tmp_path / "log"
    environment = os.environ | {
        "HOME": str(tmp_path),
        "TMPDIR": str(scratch),
        "ASSAY_DATA": str(own_data),
        "ASSAY_API_KEY": "phx_the_users_own",
        "ASSAY_DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/none",
        "ASSAY_PUBLIC_URL": "https://assay.example.com",
    }
    command = [sys.executable, "-m", "assay", "demo", "--port", str(port)]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as demo,
    ):
        try:
            eventually(lambda: "Ctrl+C" in log.read_text() or demo.poll() is not None, 120)
            check(log.read_text(), f"http://127.0.0.1:{port}")
        finally:
            demo.terminate()
    assert demo.returncode == 0 and "Traceback" not in log.read_text()
    assert not own_data.exists() and not list(scratch.glob("assay-demo-*"))


def check(printed, url):
    link = re.search(rf"{url}/sign-in\S+", printed)[0]
    assert "Cites its source" in httpx2.get(link, follow_redirects=True).text
    Client(url, "phx_the_users_own").get("evaluations/", 401)
    assay = Client(url, re.search(r"phx_\w+", printed)[0])
    evaluations = {each["name"]: each for each in assay.get("evaluations/")["results"]}
    assert {each["output_type"] for each in evaluations.values()} == {
        "boolean",
        "numeric",
        "categorical",
        "sentiment",
    }
    diagnosis = assay.get(f"evaluations/{evaluations['Cites its source']['id']}/diagnosis/")
    assert (diagnosis["cause"], diagnosis["segments"][0]["filters"]) == (
        "segment",
        {"$ai_prompt_version": 13},
    )
    for evaluation in evaluations.values():
        if evaluation["enabled"]:
            summary = eventually(lambda: (found := assay.summary(evaluation))["total"] > 100 and found)  # noqa: B023
            assert set(summary["skip_reasons"]) <= {"unsupported_language"}
    unlabelled = "SELECT count() FROM events WHERE event != '$ai_evaluation' AND properties.synthetic IS NULL"
    assert assay.sql(unlabelled) == [[0]]

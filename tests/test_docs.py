"""The manual's examples run. Those that need a hosted service or a second machine are left out."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.client import generation
from tests.support.providers import Provider
from tests.support.servers import free_port, new_project, serving

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [text for its_language, text in blocks if its_language == language]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Mail targets can be saved here. No example sends any."""
    mail = {"smtp_url": f"smtp://127.0.0.1:{free_port()}", "mail_from": "assay@example.com"}
    with serving(tmp_path_factory.mktemp("docs"), sentiment_model="vader", **mail) as running:
        yield running


@pytest.fixture
def assay(server):
    return new_project(server.settings.url).with_scopes("*")


@pytest.fixture
def shell(assay, tmp_path):
    def run(script, **variables):
        environment = os.environ | {"ASSAY_URL": assay.url, "ASSAY_API_KEY": assay.key} | variables
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
        script = script.replace("http://127.0.0.1:8000", assay.url)
        script = re.sub("phc_your_token|<capture token>", assay.token, script)
        strict = 'set -e; curl() { command curl --silent --fail-with-body "$@"; }\n'
        ran = subprocess.run(
            ["bash", "-c", strict + script], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    return run


def test_the_readme_leads_from_nothing_to_a_score(assay, shell):
    (_, create, read), [application] = examples("README.md", "sh"), examples("README.md", "python")
    shell(create)
    with Provider(lambda call: "I am sorry.") as model:
        shell(f"python <<'END'\n{application}END", OPENAI_BASE_URL=model.url, OPENAI_API_KEY="unused")
    assay.wait_until_stored()
    [[generation_id]] = assay.sql("SELECT uuid FROM events WHERE event = '$ai_generation'")
    assert re.search(f"{generation_id} +fail", shell(read))


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("alerts", '"kind":"drop"'),
        ("api", '"name":"Short"'),
        ("capture", '"status":1'),
        ("diagnosis", '"changed":false'),
        ("evaluations", '"status":"active"'),
        ("files", "Answers politely"),
        ("reports", '"timezone_name":"Asia/Tokyo"'),
        ("retention", '"retention_days":90'),
        ("sql", '["$ai_generation",1]'),
        ("traces", '"id":"TRACE_ID"'),
    ],
)
def test_a_pages_first_shell_example_works(assay, shell, page, expected):
    id = assay.hog("return true", name="Answers politely")["id"]
    assay.send(generation(properties={"$ai_trace_id": "TRACE_ID"}))
    script = examples(f"docs/{page}.md", "sh")[0].replace("<evaluation id>", id)
    assert expected in shell(f"{script}cat *.jsonl || true", ID=id)


def test_the_example_definitions_can_be_saved(assay):
    [conditions] = map(json.loads, examples("docs/evaluations.md", "json"))
    assert len(assay.hog("return true", conditions=conditions)["conditions"]) == 2
    for page in ("judges", "sentiment"):
        definition = json.loads(examples(f"docs/{page}.md", "json")[-1])
        assert assay.post("evaluations/", definition, 201)["name"] == definition["name"]


def test_the_hog_examples_give_verdicts(assay):
    assay.send(generation("See http://example.com"))
    for source in examples("docs/hog.md", ""):
        [row] = assay.post("evaluations/test_hog/", {"source": source})["results"]
        assert row["outcome"] == "fail"
    exec(examples("docs/hog.md", "python")[0], {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []

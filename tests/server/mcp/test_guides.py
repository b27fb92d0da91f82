"""What agents and their users read must stay true."""

import re
from pathlib import Path

from assay.operations.operation import all_operations
from assay.server.mcp.guide import INSTRUCTIONS
from tests.support.client import generation

ROOT = Path(__file__).parents[3]
SKILL = (ROOT / "skills/assay/SKILL.md").read_text()
TOOLS = {operation.tool for operation in all_operations() if operation.tool}


def test_the_guides_name_only_tools_that_exist():
    manual = re.sub(r"`-(?=[a-z])", "`llma-evaluation-", (ROOT / "docs/mcp.md").read_text())
    named = set(re.findall(r"(?:llma|query-llm)-[a-z-]*[a-z]", SKILL + INSTRUCTIONS + manual))
    assert named - TOOLS == {"llma-evaluation"}


def test_the_skills_examples_run(assay, agent):
    source, query = (re.search(f"```{language}\n(.*?)```", SKILL, re.S)[1] for language in ("hog", "sql"))
    saved = assay.hog(source, output_config={"allows_na": True})
    assay.send(generation("As an AI, I cannot."), generation(), generation(""))
    assay.settled(saved)
    rows = agent.sql(query.replace("<fail_predicate>", saved["fail_predicate"]).replace("<id>", saved["id"]))
    assert [sum(int(row[name]) for row in rows) for name in ("failed", "graded")] == [1, 2]

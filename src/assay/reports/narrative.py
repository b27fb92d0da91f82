"""Has a model write a report's narrative. It gets numbered examples and no ids, so it can cite only those."""

import asyncio
import logging
import re
from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

from assay.evaluations.evaluation import Evaluation
from assay.insights.diagnosis.models import Example
from assay.insights.reasoning_groups import mask
from assay.llm.failures import ModelFailure, Unanswerable, Withdrawn
from assay.llm.gateway import ModelChoice, Models
from assay.reports.configuration import Report
from assay.reports.content import Content, Narrative
from assay.reports.figures import Figures
from assay.reports.markup import lines_of
from assay.reports.outline import one_line, outline
from assay.store.tombstones import Erasures

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 300
_MOST_CHARACTERS_SHOWN = 24_000
_MOST_CHARACTERS_KEPT = 6000
_MOST_PARAGRAPHS = 12
_CITATIONS = re.compile(r"( ?)\[#?(\d+(?:, ?#?\d+)*)\]|[\[\]]")
_ID = re.compile(r"[\da-f]{8}(?:-?[\da-f]{4}){3}-?[\da-f]{12}", re.IGNORECASE)
_NO_MODEL = (
    "no model is chosen. Set model_configuration on this report, or default_model on the project's active"
    " provider key."
)

_INSTRUCTIONS = """\
You write the summary in a quality report for the team that runs an LLM application. An evaluation has \
graded the application's traffic. The material holds the report's figures, and numbered results with the \
evaluator's reasoning.

In two or three short paragraphs of plain text, say how the application did, what its failures have in \
common, and what to look at first. The reader sees the figures beside your text, so do not list them again. \
State no number that the figures do not give, and count nothing from the results: they are only a sample. \
Call a change real only if the diagnosis does. Cite a result that shows a point by its number in square \
brackets, as in [3]. Write no links, ids or headings."""


class Story(BaseModel):
    narrative: str = Field(min_length=1, description="The summary, with an empty line between paragraphs.")


@dataclass(frozen=True)
class NarrativePrompt:
    """What a model is asked, and shown."""

    model: ModelChoice
    instructions: str
    material: str
    shown: Sequence[Example]


async def add_narrative(
    models: Models, report: Report, figures: Figures, content: Content, erased_before: Erasures
) -> list[str]:
    """Or else a note that says why there is none. Returns the ids of the targets that the model was shown."""
    if not (report.max_sample_size and content.metrics and content.metrics.total_runs):
        return []
    try:
        if model := await to_thread(_choose_model, models, report, figures.evaluation):
            prompt = await to_thread(_prompt_for, model, report, figures, content)
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                reply = await models.complete(
                    report.project_id, prompt.instructions, prompt.material, Story, model, erased_before
                )
            content.narrative = await to_thread(narrative_of, reply.value, prompt)
            return [example.target_id for example in prompt.shown]
        reason = _NO_MODEL
    except Withdrawn:
        raise
    except Unanswerable as failure:  # its detail may quote the results, where no erasure would find them
        reason = f"the model gave no usable reply ({failure.code.replace('_', ' ')})."
    except ModelFailure as failure:
        reason = failure.detail[:1].lower() + failure.detail[1:].replace("`", "")
    except TimeoutError:
        reason = f"the model did not answer within {_TIMEOUT_SECONDS} seconds."
    except Exception:
        log.exception("Could not write the narrative of report %s", report.id)
        reason = "writing it failed. The server's log says why."
    content.notes.append(f"This report has no narrative: {reason}")
    return []


def _choose_model(models: Models, report: Report, evaluation: Evaluation) -> ModelChoice | None:
    configured = report.model_configuration or evaluation.model_configuration
    return ModelChoice(**dict(configured)) if configured else models.default_model(evaluation.project_id)


def _prompt_for(model: ModelChoice, report: Report, figures: Figures, content: Content) -> NarrativePrompt:
    evaluation, size = figures.evaluation, report.max_sample_size
    grouped = [example for group in content.failure_groups for example in group.examples]
    room = _MOST_CHARACTERS_SHOWN // 4
    bad = _varied([*grouped, *figures.sample(size, failing=True)], size - size // 4, 3 * room)
    good = _varied(figures.sample(size // 4, failing=False), size // 4, room)
    words = ("negative", "not negative") if evaluation.output_type == "sentiment" else ("failed", "passed")
    results = [
        f"[{number}] {words[number > len(bad)]}: {one_line(example.reasoning)}"
        for number, example in enumerate([*bad, *good], start=1)
    ]
    told = [
        "\n".join([f"{part.title}:", *lines_of(part, lambda span: "" if span.url else span.text)])
        for part in outline(content)
    ]
    about = f"Evaluation: {evaluation.name}\n{evaluation.description[:1000]}".strip()
    guidance = report.report_prompt_guidance.strip()
    return NarrativePrompt(
        model,
        _INSTRUCTIONS + (guidance and f"\n\nThe report's owner also asks:\n{guidance}"),
        "\n\n".join([about, *told, "\n".join(["Sample of results:", *results])]),
        [*bad, *good],
    )


def narrative_of(story: Story, prompt: NarrativePrompt) -> Narrative:
    """Keeps the words, and drops markup, made-up ids and citations of what the model was not shown."""
    cited: dict[int, int] = {}

    def renumber(match: re.Match[str]) -> str:
        if not match[2]:  # other brackets could close up around a dropped citation, and make a new one
            return "(" if match[0] == "[" else ")"
        numbers = [int(number[:9]) for number in re.findall(r"\d+", match[2])]
        known = [cited.setdefault(n, len(cited) + 1) for n in numbers if 1 <= n <= len(prompt.shown)]
        return match[1] + "".join(f"[{number}]" for number in known) if known else ""

    def tidy(paragraph: str) -> str:
        text = _ID.sub(lambda id: id[0] if id[0] in prompt.material else "…", one_line(paragraph))
        return _CITATIONS.sub(renumber, text)

    paragraphs = [
        tidy(each) for each in _paragraphs(story.narrative[:_MOST_CHARACTERS_KEPT])[:_MOST_PARAGRAPHS]
    ]
    return Narrative(
        model=prompt.model.model, paragraphs=paragraphs, cited=[prompt.shown[n - 1] for n in cited]
    )


def _varied(examples: Sequence[Example], most: int, characters: int) -> list[Example]:
    """One of each wording, while there is room."""
    kept: dict[str, Example] = {}
    for example in examples:
        if len(kept) == most or characters <= 0:
            break
        if kept.setdefault(mask(example.reasoning), example) is example:
            characters -= len(example.reasoning) + len("[100] failed: ")
    return list(kept.values())


def _paragraphs(markdown: str) -> list[str]:
    """Models write Markdown whatever they are told."""
    from markdown_it import MarkdownIt

    paragraphs, in_item = [], False
    for token in MarkdownIt().parse(markdown):
        in_item = token.type == "list_item_open" or (in_item and token.type != "list_item_close")
        words = [
            " " if child.type.endswith("break") else child.content
            for child in token.children or ()
            if child.type in ("text", "code_inline", "softbreak", "hardbreak")
        ]
        if text := "".join(words).strip():
            paragraphs.append(f"- {text}" if in_item else text)
    return paragraphs

"""Sets an outline as text. Markdown, plain text and Slack differ only in how they spell a span."""

import re
from collections.abc import Callable, Iterator

from assay.insights.diagnosis.models import Example
from assay.reports.content import Citation, Content, Section
from assay.reports.outline import Figure, Line, OutlinePart, TextSpan, outline

Spell = Callable[[TextSpan], str]

_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>&#|~]|!$|(?<![^\W_])_|_(?![^\W_])")


def lines_of(part: OutlinePart, spell: Spell, bullet: str = "- ") -> Iterator[str]:
    """With an empty one between paragraphs."""
    before = None
    for line in [*map(_figure_line, part.figures), *part.lines]:
        if before and not before == line.style == "item":
            yield ""
        yield bullet * (line.style == "item") + "".join(map(spell, line.spans))
        before = line.style


def with_sections(content: Content) -> Content:
    """With its `sections` and `citations` made from the rest."""
    sections = [
        Section(title=part.title, content="\n".join(lines_of(part, _markdown))) for part in outline(content)
    ]
    examples = [example for group in content.failure_groups for example in group.examples]
    examples += content.narrative.cited if content.narrative else []
    citations = {example.target_id: _citation(example, content) for example in examples}
    return content.model_copy(update={"sections": sections, "citations": list(citations.values())})


def _figure_line(figure: Figure) -> Line:
    note = f" ({figure.note})" if figure.note else ""
    return Line([TextSpan(f"{figure.label}: "), TextSpan(figure.value, strong=True), TextSpan(note)], "item")


def _markdown(span: TextSpan) -> str:
    text = _MARKDOWN_SIGNS.sub(r"\\\g<0>", span.text)
    if span.url:
        return f"[{text}]({span.url})"
    return f"**{text}**" if span.strong else text


def _citation(example: Example, content: Content) -> Citation:
    kind = content.evaluation_target
    return Citation(
        generation_id=example.target_id if kind == "generation" else None,
        trace_id=example.trace_id,
        session_id=example.target_id if kind == "session" else None,
        reason=example.reasoning,
        url=example.url,
    )

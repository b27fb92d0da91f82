"""What files hold. In their definitions, names stand for the ids of gates, directories and keys."""

from dataclasses import dataclass, field

from assay.evaluations.definition import Definition
from assay.evaluations.evaluator_types import HogConfig
from assay.evaluators.hog import HogEvaluator


@dataclass
class FileEntry:
    definition: Definition
    origin: str
    """The file, for messages."""
    previous_name: str | None = None
    is_moved: bool = False
    """It comes from another server's API, so what this server lacks is no fault of the file."""


@dataclass
class Files:
    entries: list[FileEntry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """Why some evaluations of another server cannot be moved."""


def compile_hog(definition: Definition) -> None:
    """Raises what the server would, but before anything is changed."""
    if isinstance(definition.evaluation_config, HogConfig):
        HogEvaluator(definition.evaluation_config.source, definition.target)

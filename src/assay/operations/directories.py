"""Directories of evaluations."""

from pydantic import RootModel

from assay.evaluations.directories import Directories, Directory
from assay.evaluations.evaluation import Evaluation
from assay.model import Editable, Model
from assay.operations.context import Context
from assay.operations.evaluations import edit
from assay.operations.operation import operation
from assay.operations.requests import Nothing
from assay.store.accounts.projects import Name


class DirectoryView(Directory):
    evaluation_count: int


class DirectoryList(RootModel[list[DirectoryView]]):
    pass


class OfDirectory(Model):
    id: str
    """The directory's id."""


class NameDirectory(Editable):
    read_only = frozenset(DirectoryView.model_fields) - {"name"}

    name: Name


class RenameDirectory(OfDirectory, NameDirectory):
    read_only = NameDirectory.read_only - {"id"}


@operation("GET evaluation_directories/", scope="evaluation:read", tool="llma-evaluation-directory-list")
def list_directories(context: Context, request: Nothing) -> DirectoryList:
    """List the directories, by name."""
    return DirectoryList([_view(context, directory) for directory in _directories(context).all()])


@operation("GET evaluation_directories/{id}/", scope="evaluation:read", tool="llma-evaluation-directory-get")
def get_directory(context: Context, request: OfDirectory) -> DirectoryView:
    """Get one directory."""
    return _view(context, _directories(context).get(request.id))


@operation(
    "POST evaluation_directories/",
    scope="evaluation:write",
    tool="llma-evaluation-directory-create",
    status=201,
)
def create_directory(context: Context, request: NameDirectory) -> DirectoryView:
    """Create a directory. An evaluation joins it through its `directory_id`."""
    return _view(context, _directories(context).create(request.name, context.key.name))


@operation(
    "PATCH evaluation_directories/{id}/", scope="evaluation:write", tool="llma-evaluation-directory-update"
)
def rename_directory(context: Context, request: RenameDirectory) -> DirectoryView:
    """Rename a directory."""
    return _view(context, _directories(context).rename(request.id, request.name))


@operation(
    "DELETE evaluation_directories/{id}/",
    scope="evaluation:write",
    tool="llma-evaluation-directory-delete",
    status=204,
)
def delete_directory(context: Context, request: OfDirectory) -> None:
    """Delete a directory. Its evaluations move to the top level."""
    for member in _members(context, request.id):
        edit(context, member.id, {"directory_id": None})
    _directories(context).delete(request.id)


def _directories(context: Context) -> Directories:
    return Directories(context.store.database, context.project.id)


def _members(context: Context, id: str) -> list[Evaluation]:
    evaluations = context.services.evaluations.all(context.project.id, deleted=True)
    return [evaluation for evaluation in evaluations if evaluation.directory_id == id]


def _view(context: Context, directory: Directory) -> DirectoryView:
    count = sum(not member.deleted for member in _members(context, directory.id))
    return DirectoryView(**dict(directory), evaluation_count=count)

"""The `assay` command."""

import sys

from cyclopts import App

from assay.cli.serve import serve
from assay.errors import AssayError

app = App(name="assay", help="Evaluate an LLM application's live traffic.")
app.command(serve)


def main() -> None:
    try:
        app()
    except AssayError as failure:
        sys.exit(f"assay: {failure.detail}")

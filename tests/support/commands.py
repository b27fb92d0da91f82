"""The `assay` command, run in the test's own process."""

import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from assay.cli import run
from assay.cli.client import DEFAULT


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(*arguments, code=0, stdin="", **environment):
    """Asserts the exit code, unless it is None."""
    vars(DEFAULT).pop("http", None)  # as in a new process
    out, err, typed = io.StringIO(), io.StringIO(), io.TextIOWrapper(io.BytesIO(stdin.encode()))
    with (
        patch.dict(os.environ, environment),
        patch("sys.stdin", typed),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        ran = Ran(run([str(each) for each in arguments]), out.getvalue(), err.getvalue())
    assert code in (None, ran.code), ran
    return ran


def commands_of(assay):
    """`command`, on the project of this REST client and with its key."""
    environment = {"ASSAY_URL": assay.url, "ASSAY_API_KEY": assay.key, "ASSAY_PROJECT": str(assay.project_id)}
    return lambda *arguments, **options: command(*arguments, **environment | options)

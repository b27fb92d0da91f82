"""Calls to the oracle."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

ORACLE = Path(__file__).with_name("oracle")


def oracle(*arguments, stdin=""):
    """The oracle's answers, one for each line of its output."""
    if not shutil.which("npm"):
        sys.exit("This compares with PostHog's Node VM, so it needs Node 20 and npm.")
    if not (ORACLE / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--no-package-lock"], cwd=ORACLE, check=True)
    command = ["node", ORACLE / "oracle.mjs", *map(str, arguments)]
    output = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    return [json.loads(line) for line in output.split("\n") if line]

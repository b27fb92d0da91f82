"""`assay check`: lets a deployment go on, or stops it."""

import time
from dataclasses import dataclass
from typing import Any

from assay.cli import CHECK_FAILED
from assay.cli.client import DEFAULT, Client
from assay.cli.options import Since, Until, period
from assay.cli.output import Column, table, warn
from assay.errors import InvalidInput, PermissionDenied
from assay.percent import percent

_POLL_SECONDS = 0.25
_USUAL_WAIT_SECONDS = 10


def check(
    *evaluations: str,
    min_pass_rate: str,
    min_graded: int = 1,
    confident: bool = False,
    since: Since = "24h",
    until: Until = None,
    wait: float | None = None,
    client: Client = DEFAULT,
) -> int:
    """Exit with 1 if a pass rate is under a bound, too few targets were graded, or an evaluation is stuck.

    Parameters
    ----------
    evaluations
        Names or ids. The default is every enabled evaluation that has a passing rule.
    min_pass_rate
        In per cent, such as 95.
    min_graded
        The fewest passes and failures that will do.
    confident
        The low end of the 95% interval must reach the bound too.
    wait
        Wait so many seconds for unscored targets, and fail if some remain. Without it, 10 and no failure.
    """
    bounds = _Bounds(_percentage(min_pass_rate), max(min_graded, 1), confident, needs_all=wait is not None)
    chosen = _chosen(client, evaluations)
    seconds = _USUAL_WAIT_SECONDS if wait is None else wait
    deadline = time.monotonic() + seconds
    unstored = _wait_for_capture(client, seconds)
    rows = [
        bounds.check(_summary(client, each["id"], period(since, until), deadline), unstored)
        for each in chosen
    ]
    passed = not any(row["problems"] for row in rows)
    columns: dict[str, Column] = {
        "Check": lambda row: "FAIL" if row["problems"] else "ok",
        "Evaluation": "name",
        "Pass rate": lambda row: percent(row["pass_rate"]),
        "Graded": "graded",
        "Queued": "queued",
        "Why": lambda row: "; ".join(row["problems"]),
    }
    client.show({"passed": passed, "results": rows}, lambda _: table(rows, columns))
    return 0 if passed else CHECK_FAILED


def _chosen(client: Client, names: tuple[str, ...]) -> list[dict[str, Any]]:
    chosen = list(map(client.evaluation, names)) or [
        each for each in client.all("evaluations/", enabled=True) if each["fail_predicate"]
    ]
    if not chosen:
        raise InvalidInput("There is nothing to check: no enabled evaluation has a passing rule.")
    if lacking := [each["name"] for each in chosen if not each["fail_predicate"]]:
        raise InvalidInput(f"{lacking[0]} has no passing rule, and so no pass rate.")
    return chosen


@dataclass(frozen=True)
class _Bounds:
    min_pass_rate: float
    min_graded: int
    confident: bool
    needs_all: bool

    def check(self, summary: dict[str, Any], unstored: int) -> dict[str, Any]:
        counts = summary["counts"]
        queued = summary["coverage"]["queued"] + unstored
        problems = []
        graded = counts["pass"] + counts["fail"]
        if graded < self.min_graded:
            problems.append(f"{graded:,} graded, and {self.min_graded:,} needed")
        if graded and _exact_rate(summary, graded) < self.min_pass_rate:
            problems.append(f"{counts['fail']:,} failed, so the pass rate is under {self.min_pass_rate:g}%")
        elif graded and self.confident and (low := summary["interval"][0]) < self.min_pass_rate:
            problems.append(f"the pass rate may be as low as {low:g}%")
        if summary["status"] == "error":
            problems.append(f"it has paused itself: {summary['status_reason_detail']}")
        if queued and self.needs_all:
            problems.append(f"{queued:,} still queued")
        shown = {name: summary[name] for name in ("evaluation_id", "name", "pass_rate", "interval", "url")}
        return shown | {"graded": graded, "queued": queued, "problems": problems}


def _exact_rate(summary: dict[str, Any], graded: int) -> float:
    """The reply's rate is rounded, so it is used only where the counts cannot give it."""
    return float(summary["pass_rate"] if summary["weighted"] else 100 * summary["counts"]["pass"] / graded)


def _wait_for_capture(client: Client, seconds: float) -> int:
    try:
        return client.wait_until_stored(seconds)
    except PermissionDenied:
        warn("The key lacks project:read, so events that were sent just now may be missed.")
        return 0


def _summary(client: Client, id: str, window: dict[str, Any], deadline: float) -> Any:
    while True:
        summary = client.get(f"evaluations/{id}/summary/", **window)
        if not summary["coverage"]["queued"] or summary["status"] == "error" or time.monotonic() >= deadline:
            return summary
        # Under live traffic, only a period with a fixed end ever has nothing queued.
        window = {name: summary[name] for name in window}
        time.sleep(_POLL_SECONDS)


def _percentage(text: str) -> float:
    try:
        rate = float(text.removesuffix("%"))
    except ValueError:
        rate = -1
    if not 0 <= rate <= 100:
        raise InvalidInput(f"--min-pass-rate takes a percentage from 0 to 100, not {text!r}.")
    if 0 < rate <= 1 and not text.endswith("%"):
        raise InvalidInput(
            f"--min-pass-rate is in per cent. Write {100 * rate:g}, or {text}% if you mean that."
        )
    return rate

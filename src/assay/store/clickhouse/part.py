"""A part is a folder of ClickHouse's that holds some rows of one table and one month."""

import calendar
import re
from dataclasses import dataclass

# The partition, the first and last insert that it holds, how often it was merged, and its last mutation.
PART_NAME = re.compile(r"(\d{6}|\d{8}|all)_(\d+)_(\d+)_\d+(?:_\d+)?")

_LOSSES = {
    "events": "To get its events back, import them again, or restore a backup into a new data folder.",
    "results": "To score their targets again, run `assay backfills start EVALUATION --since {first_day}`.",
    "result_history": "It holds only earlier results of targets that were scored again. No rate changes.",
}


@dataclass(frozen=True)
class Part:
    table: str
    name: str
    """Of its folder. ClickHouse puts its reason in front when it detaches one."""

    @property
    def partition(self) -> str:
        return self._named()[1]

    @property
    def first_insert(self) -> int:
        return int(self._named()[2])

    @property
    def last_insert(self) -> int:
        return int(self._named()[3])

    def covers(self, other: "Part") -> bool:
        """As the outcome of a merge covers its sources."""
        spans_it = self.first_insert <= other.first_insert and other.last_insert <= self.last_insert
        return spans_it and (self.table, self.partition) == (other.table, other.partition)

    @property
    def contents(self) -> str:
        if self.table not in _LOSSES:
            return f"rows of the table {self.table}"
        month = calendar.month_name[int(self.partition[4:6])]
        return f"rows of the table {self.table} from {month} {self.partition[:4]}"

    @property
    def way_back(self) -> str:
        advice = _LOSSES.get(self.table, "It holds no events or results.")
        return advice.format(first_day=f"{self.partition[:4]}-{self.partition[4:6]}-01")

    def _named(self) -> re.Match[str]:
        named = PART_NAME.search(self.name)
        assert named, "only a folder with a part's name is made a Part"
        return named

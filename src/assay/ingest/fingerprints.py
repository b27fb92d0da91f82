"""A set of uuids in eight bytes each. It never misses a member, and very rarely takes a stranger for one."""

import secrets
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.uint64]

# A value's lowest byte is a label by which members are removed. The other 56 bits are the hash.
_LABELS = 256
_LABEL_BITS = np.uint64(_LABELS - 1)
_RUN_RATIO = 8
"""Each sorted run is this much longer than the next, so a search visits few and merging stays cheap."""


class Fingerprints:
    def __init__(self) -> None:
        self._runs: list[Values] = []
        # Random, so that no sender can choose uuids that collide.
        self._factors = [secrets.randbits(64) | 1 for _ in range(3)]

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def of(self, project_id: int, uuids: Sequence[str]) -> Values:
        halves = np.frombuffer(bytes.fromhex("".join(uuids).replace("-", "")), ">u8")
        high, low, project = self._factors
        of_project = np.uint64(project_id * project % 2**64)
        hashes: Values = halves[0::2] * np.uint64(high) + halves[1::2] * np.uint64(low) + of_project
        return hashes & ~_LABEL_BITS

    @property
    def sql(self) -> str:
        """What `of` gives, for a row of `events`. `decode` reads it as RowBinary."""
        high, low, project = self._factors
        hashed = f"""
            toUInt64(bitShiftRight(toUInt128(uuid), 64)) * {high} + toUInt64(toUInt128(uuid)) * {low}
            + toUInt64(project) * {project}
        """
        return f"bitAnd({hashed}, {~_LABEL_BITS})"

    @staticmethod
    def decode(rows: bytes) -> Values:
        return np.frombuffer(rows, "<u8")

    def find(self, values: Values) -> list[int]:
        """The positions of the values that are members."""
        order = values.argsort()  # searches in ascending order share what the processor has cached
        wanted = values[order]
        found = np.zeros(len(values), bool)
        for run in self._runs:
            nearest = run.take(run.searchsorted(wanted), mode="clip")
            found |= (nearest & ~_LABEL_BITS) == wanted
        return [int(position) for position in order[found]]

    def add(self, values: Values, label: int) -> None:
        if not len(values):
            return
        run = values | np.uint64(label % _LABELS)
        run.sort()
        while self._runs and len(self._runs[-1]) < _RUN_RATIO * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")  # sees that both halves are sorted, and merges them in one pass
        self._runs.append(run)

    def remove(self, label: int) -> None:
        kept = (run[run.astype(np.uint8) != label % _LABELS] for run in self._runs)
        self._runs = [run for run in kept if len(run)]

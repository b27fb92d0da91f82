"""ClickHouse serves whichever parts it finds, so a list from the last stop tells whether one has vanished."""

from pathlib import Path

from assay.store.clickhouse.part import PART_NAME, Part
from assay.store.folder import write_private


class PartList:
    """Read and written only while the engine is closed. After a crash there is nothing to compare with."""

    def __init__(self, folder: Path) -> None:
        self._tables, self._file = folder / "data/default", folder / "parts.txt"
        listed = self._read()
        present = self._present() if listed else set()
        self.kept = listed & present
        self.missing = {part for part in listed - present if not any(each.covers(part) for each in present)}

    def engine_starts(self) -> None:
        """From now on it merges and drops parts, so the rest of the list no longer holds."""
        if self.missing:
            self._write(self.missing)
        else:
            self._file.unlink(missing_ok=True)

    def engine_stopped(self) -> None:
        self._write(self._present() | self.missing)

    def _present(self) -> set[Part]:
        folders = self._tables.glob("*/*")
        return {Part(each.parent.name, each.name) for each in folders if PART_NAME.fullmatch(each.name)}

    def _read(self) -> set[Part]:
        lines = self._file.read_text(errors="replace").splitlines() if self._file.exists() else []
        named = (line.partition("/") for line in lines)
        return {Part(table, name) for table, _, name in named if PART_NAME.fullmatch(name)}

    def _write(self, parts: set[Part]) -> None:
        write_private(self._file, "".join(f"{part.table}/{part.name}\n" for part in parts))

"""A table in memory, whose columns are read as text, numbers, dates or choices."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fourview.errors import PermanentError
from fourview.imaging.anatomy import Side
from fourview.tables.cells import FLAGS, SIDES, folded, is_day_first, moment, number, tidy

T = TypeVar("T")

_NOT_PLAIN = re.compile(r"[^-.0-9\0]")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")


@dataclass(frozen=True)
class Table:
    """Columns by name. Rows count from 0; a column that the file lacks reads as empty."""

    path: Path
    lines: Sequence[int]
    """The line of the file, or row of the sheet, at which each row starts."""
    _blocks: Mapping[str, list[str]] = field(repr=False)
    """Each column as runs of NUL-joined cells, which take no more memory than the file."""
    _separator: str

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self._blocks

    @property
    def columns(self) -> list[str]:
        return list(self._blocks)

    def error(self, row: int, message: str) -> PermanentError:
        return PermanentError(f"{self.path}, line {self.lines[row]}: {message}")

    def cells(self, name: str) -> list[str]:
        """The column exactly as it was written."""
        if blocks := self._blocks.get(name):
            return "\0".join(blocks).split("\0")
        return [""] * len(self)

    def texts(self, name: str) -> list[str]:
        def read(text: str) -> str:
            if _ROUNDED_ID.fullmatch(text):
                raise ValueError("was rounded by a spreadsheet; export the column as text")
            return text

        return self._read(name, read, "")

    def numbers(self, name: str, *, skip: Collection[str] = ()) -> NDArray[np.float64]:
        """NaN where the cell is empty, or is one of `skip`."""
        cells = self.cells(name)
        if skip:
            cells = ["" if cell in skip else cell for cell in cells]
        if self._separator != ";" and not any(map(_NOT_PLAIN.search, self._blocks.get(name, ()))):
            with suppress(ValueError):  # nearly every column of a wide table is this plain
                values = {cell: float(cell or "nan") for cell in set(cells)}
                plain = np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))
                if not np.isinf(plain).any():
                    return plain
        readings = {text: (number(text, "."), number(text, ",")) for text in map(tidy, set(cells))}
        marks = {
            "." if comma is None else ","
            for point, comma in readings.values()
            if (point is None) != (comma is None)
        }

        def read(text: str) -> float | None:
            point, comma = readings[text]
            if point is None and comma is None:
                raise ValueError("is not a number; correct it or empty the cell")
            if point is None or comma is None or point == comma:
                return comma if point is None else point
            if len(marks) == 1:
                return point if "." in marks else comma
            if not marks and "." in text and self._separator != ";":
                return point
            small, large = sorted((point, comma), key=abs)
            raise ValueError(f"can be read in two ways; write it as {small:.4f} or {large:.0f}")

        return np.array(self._read(name, read, math.nan, cells), dtype=np.float64)

    def dates(self, name: str) -> list[datetime | None]:
        """On the site's clock, without a zone. A date without a time is its midnight."""
        day_first = is_day_first(set(self.cells(name)))
        return self._read(name, lambda text: moment(text, day_first), None)

    def flags(self, name: str) -> list[bool | None]:
        return self.choices(name, FLAGS)

    def sides(self, name: str) -> list[Side | None]:
        return self.choices(name, SIDES)

    def choices(self, name: str, spellings: Mapping[str, T]) -> list[T | None]:
        known = {spelling.casefold(): value for spelling, value in spellings.items()}

        def read(text: str) -> T:
            if (spelling := folded(text)) not in known:
                raise ValueError(f"is not one of {', '.join(known)}; correct it or empty the cell")
            return known[spelling]

        return self._read(name, read, None)

    def _read(
        self, name: str, read: Callable[[str], Any], empty: Any, cells: Sequence[str] = ()
    ) -> list[Any]:
        """Reads each distinct cell once. A ValueError's text completes the message."""
        cells = cells or self.cells(name)
        values = dict.fromkeys(cells, empty)
        for cell in values:
            try:
                if text := tidy(cell):
                    values[cell] = read(text)
            except ValueError as fault:
                found = f"{cell.strip()[:80]!r} in column {name}"
                raise self.error(cells.index(cell), f"{found} {fault}") from None
        return list(map(values.__getitem__, cells))

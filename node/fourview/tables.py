"""The one reader of the tables that users write: CSV or xlsx, as people save them.

Errors quote the cell at fault, so they are for the person at the terminal, not for a log.
"""

import csv
import math
import re
import unicodedata
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, TypeVar
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np
from dateutil import parser as date_parser
from numpy.typing import NDArray

from fourview.errors import PermanentError
from fourview.imaging.anatomy import Side

T = TypeVar("T")
_Rows = Iterator[tuple[int, list[str]]]

MAX_BYTES = 4 * 2**30
"""Of a CSV file, or of a workbook once unpacked."""
MAX_CELLS = 500_000_000
HEADER_WITHIN_ROWS = 50

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "unknown", "missing"}
    | {"-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "."}
)
FLAGS = dict.fromkeys(("1", "yes", "y", "true", "t"), True) | dict.fromkeys(
    ("0", "no", "n", "false", "f"), False
)
_SIDES = dict.fromkeys(("l", "left", "lt"), Side.LEFT) | dict.fromkeys(
    ("r", "right", "rt"), Side.RIGHT
)
_BLOCK_ROWS = 256
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_NOT_PLAIN = re.compile(r"[^-.0-9\0]")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d{1,3})?"
    )
    for mark, group in (".,", ",.")
}
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")


def column_name(header: str) -> str:
    """`Patient ID`, `patientID` and `PATIENT-ID` are all `patient_id`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", unicodedata.normalize("NFKC", header))
    spelled = spaced.casefold().replace("%", " percent ").replace("\N{GREEK SMALL LETTER MU}", "u")
    return re.sub(r"[\W_]+", "_", spelled).strip("_")


def tidy(cell: str) -> str:
    """A cell without padding; empty if it spells a missing value; `123` for `123.0`."""
    text = cell.strip()
    if text.casefold() in MISSING:
        return ""
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def number(text: str, mark: str) -> float | None:
    """The value of `text` if it is a number whose decimal mark is `mark`."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if not _NUMBER[mark].fullmatch(text):
        return None
    value = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
    return value if math.isfinite(value) else None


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
        heads = [_DAY_AND_MONTH.match(cell.strip()) for cell in set(self.cells(name))]
        day_first = any(int(head[1]) > 12 for head in heads if head)
        month_first = any(int(head[3]) > 12 for head in heads if head)
        order = day_first if day_first != month_first else None
        return self._read(name, lambda text: _date(text, order), None)

    def flags(self, name: str) -> list[bool | None]:
        return self.choices(name, FLAGS)

    def sides(self, name: str) -> list[Side | None]:
        return self.choices(name, _SIDES)

    def choices(self, name: str, spellings: Mapping[str, T]) -> list[T | None]:
        known = {spelling.casefold(): value for spelling, value in spellings.items()}

        def read(text: str) -> T:
            if (spelling := " ".join(text.casefold().split())) not in known:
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


def _date(text: str, day_first: bool | None) -> datetime:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # a spreadsheet's count of days
        seconds = round(float(text.replace(",", ".")) * 86400)
        return datetime(1899, 12, 30) + timedelta(seconds=seconds)
    if head := _DAY_AND_MONTH.match(text):
        first, second = int(head[1]), int(head[3])
        if max(first, second) > 12 or first == second:
            day_first = first > 12
        elif day_first is None and head[2] == ".":  # nobody writes month.day.year
            day_first = True
        elif day_first is None:
            raise ValueError("could be day first or month first; write dates as YYYY-MM-DD")
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[-+][\d:]+)?)?|\d{8}", text):
            moment = datetime.fromisoformat(text)
        elif text.isdigit() and len(text) not in (12, 14):
            raise ValueError
        else:  # two defaults that give two results show that a part of the date is missing
            (moment,) = {
                date_parser.parse(text, default=default, dayfirst=bool(head and day_first))
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
            }
        return moment.astimezone().replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, ArithmeticError):
        raise ValueError("is not a whole date; write it as YYYY-MM-DD") from None


def read_table(
    path: str | Path, *, keys: Collection[str], aliases: Mapping[str, str] = {}
) -> Table:
    """The table whose header is the first row that names all `keys`, in any sheet.

    `aliases` maps other spellings of a header to its name, and yields to a column that has the
    name itself. Columns without a header are left out.
    """
    path = Path(path)
    renamed = {column_name(alias).replace("_", ""): name for alias, name in aliases.items()}

    def names_of(cells: list[str]) -> list[str]:
        names = [column_name(cell) for cell in cells]
        wanted = {alias: name for alias, name in renamed.items() if name not in names}
        return [wanted.get(name.replace("_", ""), name) for name in names]

    try:
        with ExitStack() as files:
            for separator, rows in _readings(path, files):
                for line, cells in islice(rows, HEADER_WITHIN_ROWS):
                    names = names_of(cells)
                    if any(names) and set(keys) <= set(names):
                        return _gather(path, line, names, rows, separator)
    except UnicodeDecodeError:
        raise PermanentError(f"{path} is not UTF-8 text; save it as CSV UTF-8 or xlsx") from None
    except OSError as fault:
        raise PermanentError(f"{path} cannot be read: {fault.strerror or fault}") from None
    except (BadZipFile, ZlibError, LookupError, SyntaxError, ValueError, EOFError) as fault:
        raise PermanentError(f"{path} is not a sound workbook ({fault}); save it again") from None
    raise PermanentError(
        f"{path} has no header: none of its first {HEADER_WITHIN_ROWS} rows names"
        f" the column{'s' * (len(keys) > 1)} {', '.join(keys)}"
    )


def _readings(path: Path, files: ExitStack) -> Iterator[tuple[str, _Rows]]:
    """The ways to split the file into rows: by each separator, or each visible sheet."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        import openpyxl  # slow to import, and most tables are CSV

        with ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        book = files.enter_context(
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True))
        )
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some exporters state a wrong extent
                rows = enumerate(sheet.iter_rows(), 1)
                yield "", ((line, [_sheet_text(cell) for cell in row]) for line, row in rows)
    else:
        _check_size(path, path.stat().st_size)
        for separator in ",;\t|":
            file = files.enter_context(path.open(encoding="utf-8-sig", newline=""))
            yield separator, _csv_rows(path, file, separator)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise PermanentError(f"{path} holds over {MAX_BYTES:,} bytes; drop columns or rows")


def _sheet_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    return "" if value is None else str(value)


def _csv_rows(path: Path, file: TextIO, separator: str) -> _Rows:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line:
                _check_closed(path, line, cells, separator)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as fault:
        raise PermanentError(f"{path}, line {line}: {fault}; look for an open quote") from None


def _check_closed(path: Path, line: int, cells: list[str], separator: str) -> None:
    """An open quote in the last column swallows later rows without making the row ragged."""
    if any(part.count(separator) >= len(cells) - 1 > 0 for part in cells[-1].splitlines()[1:]):
        raise PermanentError(f"{path}, line {line}: a quote is left open; close or remove it")


def _gather(path: Path, header_line: int, names: list[str], rows: _Rows, separator: str) -> Table:
    blocks: dict[str, list[str]] = {}
    for name in filter(None, names):
        if name in blocks:
            raise PermanentError(
                f"{path}, line {header_line}: two columns mean {name}; rename or remove one"
            )
        blocks[name] = []
    named = max(index for index, name in enumerate(names) if name) + 1
    lines = array("q")

    def filled() -> Iterator[list[str]]:
        width = 0  # exporters may end every row, or only the header, with spare separators
        for line, cells in rows:
            if not any(map(str.strip, cells)):
                continue
            if not separator:  # a sheet does not store the empty cells that end a row
                cells = (cells + [""] * named)[:named]
            width = width or max(len(cells), named)
            if len(cells) not in (width, len(names)) or any(map(str.strip, cells[named:])):
                raise PermanentError(
                    f"{path}, line {line}: {len(cells)} cells, but the header names {named};"
                    f" give every row the same cells, and quote a cell that holds {separator!r}"
                )
            lines.append(line)
            yield cells

    body = filled()
    while block := list(islice(body, _BLOCK_ROWS)):
        if len(lines) * named > MAX_CELLS:
            raise PermanentError(f"{path} has over {MAX_CELLS:,} cells; drop columns or rows")
        for name, column in zip(names, zip(*block, strict=False), strict=False):
            if name:
                blocks[name].append(joined := "\0".join(column))
                if joined.count("\0") != len(block) - 1:
                    raise PermanentError(f"{path} holds NUL bytes; save it as CSV UTF-8 or xlsx")
    return Table(path, lines, blocks, separator)


def write_csv(path: str | Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """None and NaN are empty. Text that a spreadsheet would run gets a leading apostrophe."""

    def inert(value: object) -> object:
        if isinstance(value, str):
            runs = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
            return f"'{value}" if runs and number(value, ".") is None else value
        return None if isinstance(value, float | np.floating) and math.isnan(value) else value

    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, columns))
        writer.writerows(map(inert, row) for row in rows)

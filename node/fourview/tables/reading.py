"""The one reader of the tables that users write: CSV or xlsx, as people save them."""

import csv
import re
from array import array
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any, TextIO
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from fourview.errors import PermanentError
from fourview.tables.cells import column_name
from fourview.tables.table import Table

_Rows = Iterator[tuple[int, list[str]]]

MAX_BYTES = 4 * 2**30
"""Of a CSV file, or of a workbook once unpacked."""
MAX_CELLS = 500_000_000
HEADER_WITHIN_ROWS = 50
_BLOCK_ROWS = 256


def aliases_of(**names: str) -> dict[str, str]:
    """The `aliases` for `read_table`, from each name's other spellings, parted by spaces."""
    return {alias: name for name, others in names.items() for alias in (name, *others.split())}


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

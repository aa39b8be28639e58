"""The rows of an Excel workbook's tabs. It can be written back with some cells changed."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell import MergedCell

from grader.classroom.lms.rows import Changes, Row
from grader.errors import LabError

MAX_UNPACKED_MB = 25
MAX_CELLS = 1_000_000  # with the empty ones that stand before a row's last


@dataclass(frozen=True)
class Tab:
    path: Path
    content: bytes  # the whole workbook
    title: str
    rows: list[Row]

    def with_fields(self, changes: Changes) -> bytes:
        with _read_errors(self.path):
            has_macros = self.path.suffix.lower() == ".xlsm"
            book = load_workbook(io.BytesIO(self.content), rich_text=True, keep_vba=has_macros)
            for (line, column), value in changes.items():
                cell = book[self.title].cell(line, column + 1)
                if isinstance(cell, MergedCell):
                    raise LabError(f"{self.path}: {cell.coordinate} is merged with another cell.")
                cell.value = value
                cell.data_type = "s" if isinstance(value, str) else "n"  # never a formula
            book.save(saved := io.BytesIO())
        return saved.getvalue()


def visible_tabs(path: Path, content: bytes) -> list[Tab]:
    tabs, count = [], 0
    with _read_errors(path):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_MB * 2**20:
                raise _too_large(path)
        shown, typed = (
            load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
            for data_only in (True, False)
        )
        for tab in (each for each in shown.worksheets if each.sheet_state == "visible"):
            rows = []
            both = zip(_cells(tab), _cells(typed[tab.title]), strict=True)
            for line, (results, formulas) in enumerate(both, 1):
                if (count := count + len(results)) > MAX_CELLS:
                    raise _too_large(path)
                # A formula with no stored result is not an empty cell.
                fields = [_text(a) or _text(b) for a, b in zip(results, formulas, strict=True)]
                rows += [Row(line, fields)] if any(fields) else []
            tabs.append(Tab(path, content, tab.title, rows))
    return tabs


def _cells(tab: Any) -> Iterator[tuple[Any, ...]]:
    tab.reset_dimensions()  # some programs state them wrongly
    return tab.iter_rows()


def _text(cell: Any) -> str:
    """What the cell shows, as far as an id, a mark or a time depends on it."""
    if (value := cell.value) is None:
        return ""
    form = cell.number_format or ""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}" if "h" not in form.lower() and not value.hour else str(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        digits = len(form) if re.fullmatch("0+", form) and value == int(value) else 0
        return f"{value:.15G}".zfill(digits)  # Excel keeps 15 digits
    return str(value)


def _too_large(path: Path) -> LabError:
    return LabError(
        f"{path} unpacks to over {MAX_UNPACKED_MB} MB, or has over {MAX_CELLS:,} cells. Save the "
        "tab with the students as CSV."
    )


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            yield
    except LabError:
        raise
    except Exception:  # openpyxl passes on whatever the zip and XML readers raise
        raise LabError(f"{path} is not a sound .xlsx workbook. Save it as .xlsx or CSV.") from None

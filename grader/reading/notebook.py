"""Read a notebook file's cells, without nbformat."""

import json
import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from grader.errors import LabError

MAX_FILE_MB = 200
MAX_CELLS = 5_000
MAX_CODE_CHARACTERS = 500_000
MAX_TEXT_CHARACTERS = 20_000_000
MAX_PICTURES_MB = 20
MAX_JSON_VALUES = 5_000_000  # each takes about 60 bytes, however short it is in the file

SET_UP = "_set_up_attention_lab"  # the function that a notebook for Colab defines, and then calls

_SET_UP_FORM = re.compile(r"(?m)^(# ?@(title|markdown)\b|use_drive ?=).*")
_STRING_OR_MARK = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([,\[{])', re.DOTALL)


@dataclass(frozen=True)
class Cell:
    source: str
    kind: str = "code"
    grade_id: str | None = None
    points: float | None = None
    id: str | None = None
    tampered: bool = False  # its metadata would mislead or stop nbgrader
    pictures: dict[str, tuple[str, str]] = field(default_factory=dict, compare=False)
    shows_points: bool = field(default=False, compare=False)  # as a `check` that has passed does


@dataclass(frozen=True)
class Notebook:
    path: Path
    cells: tuple[Cell, ...]
    lesson: str | None = None  # as its metadata says, where that has survived


def read_notebook(path: Path) -> Notebook:
    """The cells of an .ipynb file, or of a .py file that `# %%` lines divide."""
    try:
        require_small(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        reason = "it is a folder" if path.is_dir() else error.strerror
        raise LabError(f"Cannot read {path}: {reason}.") from None
    return parse_notebook(path, content)


def require_small(path: Path, size: int) -> None:
    if size > MAX_FILE_MB * 2**20:
        raise LabError(f"{path} is over {MAX_FILE_MB} MB. Clear its outputs and save it again.")


def parse_notebook(path: Path, content: bytes) -> Notebook:
    if not content or content.isspace():
        raise LabError(f"{path} is empty.")
    notebook = _from_script(path, content) if path.suffix == ".py" else _from_json(path, content)
    _require_few(path, len(notebook.cells))
    if sum(len(cell.source) for cell in notebook.cells) > MAX_TEXT_CHARACTERS:
        raise LabError(f"{path} has more than {MAX_TEXT_CHARACTERS:,} characters of text.")
    if (
        sum(len(c.source) for c in notebook.cells if c.kind == "code" or c.grade_id)
        > MAX_CODE_CHARACTERS
    ):
        raise LabError(f"{path} has more than {MAX_CODE_CHARACTERS:,} characters of code.")
    return notebook


def without_set_up(source: str) -> str:
    """What is left of a cell once Colab's set-up, with all that it carries, is taken out."""
    before, _, rest = source.partition(f"def {SET_UP}():")
    _, is_whole, after = rest.partition(f"\n{SET_UP}()")
    return _SET_UP_FORM.sub("", before + after).strip("\n") if is_whole else source


def _require_few(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise LabError(f"{path} has more than {MAX_CELLS:,} cells.")


def _from_script(path: Path, content: bytes) -> Notebook:
    sources = re.split(r"(?m)^# %%.*$", content.decode("utf-8-sig", errors="replace"))
    return Notebook(path, tuple(Cell(without_set_up(_text(source))) for source in sources))


def _from_json(path: Path, content: bytes) -> Notebook:
    if _has_too_many_values(content):
        raise LabError(f"{path} has over {MAX_JSON_VALUES:,} lines or values. Clear its outputs.")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise LabError(f"{path} is not a notebook: {_why_not_json(content, error)}") from None
    cells = _dig(document, "cells")
    if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
        raise LabError(f"{path} is not a notebook: it is JSON, but has no list of cells.")
    lesson = _dig(document, "metadata", "attention_lab", "lesson")
    _require_few(path, len(cells))
    read = tuple(map(_cell, cells))
    room = MAX_PICTURES_MB * 2**20
    for cell in read:
        room -= sum(len(data) for _, data in cell.pictures.values())
        if room < 0:
            cell.pictures.clear()
    return Notebook(path, read, lesson if isinstance(lesson, str) else None)


def _has_too_many_values(content: bytes) -> bool:
    if sum(map(content.count, (b",", b"[", b"{"))) <= MAX_JSON_VALUES:
        return False
    outside_strings = (found for found in _STRING_OR_MARK.finditer(content) if found[1])
    return any(islice(outside_strings, MAX_JSON_VALUES, None))


def _why_not_json(content: bytes, error: Exception) -> str:
    start = content[:200].lstrip().lower()
    exports = {b"%pdf": "a PDF", b"<!doctype html": "an HTML page", b"<html": "an HTML page"}
    for signature, kind in (exports | {b"pk": "a zip archive"}).items():
        if start.startswith(signature):
            return f"it is {kind}. The .ipynb file itself is needed."
    if isinstance(error, RecursionError):
        return "its JSON is nested too deeply (the limit is about 1,000 levels)."
    return f"its JSON is damaged or cut short ({error})."


def _cell(cell: dict[str, Any]) -> Cell:
    grade_id = _dig(cell, "metadata", "nbgrader", "grade_id")
    points = _dig(cell, "metadata", "nbgrader", "points")
    tags = _dig(cell, "metadata", "tags")
    return Cell(
        without_set_up(_text(cell.get("source") or "")),
        str(cell.get("cell_type")),
        grade_id if isinstance(grade_id, str) else None,
        float(points) if isinstance(points, int | float) and abs(points) < 1e9 else None,
        cell["id"] if isinstance(cell.get("id"), str) else None,
        _dig(cell, "metadata", "nbgrader", "schema_version") not in (None, 3)
        or (isinstance(tags, list) and "skip-execution" in tags),
        _pictures(cell),
        _shows_points(cell.get("outputs")),
    )


def _shows_points(outputs: object) -> bool:
    last = outputs[-1] if isinstance(outputs, list) and outputs else None
    shown = _text(_dig(last, "data", "text/plain"))
    return shown != "0.0" and bool(re.fullmatch(r"\d++\.\d++", shown))


def _pictures(cell: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """A code cell's saved plots, or a text cell's pasted images: each one's type and base64."""
    outputs, attachments = cell.get("outputs"), cell.get("attachments")
    bundles = attachments if isinstance(attachments, dict) else {}
    if isinstance(outputs, list):
        bundles = {str(number): _dig(output, "data") for number, output in enumerate(outputs)}
    return {
        name: (kind, _text(data))
        for name, bundle in bundles.items()
        for kind in ("image/jpeg", "image/png")
        if (data := _dig(bundle, kind))
    }


def _text(source: object) -> str:
    text = "".join(map(str, source)) if isinstance(source, list) else str(source)
    # JSON can hold half of a surrogate pair, which no file or database can.
    return text.replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace").decode()


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value

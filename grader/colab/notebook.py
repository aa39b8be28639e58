"""Put the set-up cell, with the files that it carries, at the top of a lesson's notebook."""

import base64
import hashlib
import io
import json
import lzma
import textwrap
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from string import punctuation
from typing import Any
from urllib.parse import quote, urlsplit

from grader.colab.carried import without_unread_pairs
from grader.errors import LabError
from grader.lessons.lesson import Lesson
from grader.reading.notebook import SET_UP, read_notebook, without_set_up

FORMAT = 1
MAX_CARRIED_MB = 10
_LINE = 2_000

_CELL = '''\
# @title Set up Attention Lab {{ display-mode: "form" }}
# @markdown Run this cell first. It needs no restart, and grading ignores it.
# @markdown With Google Drive, `earlier` finds the lessons that you have saved there, and training
# @markdown outlasts a disconnect.
use_drive = False  # @param {{type: "boolean"}}


def {name}():
    carried = """
{carried}
"""
{code}
    set_up({lesson!r}, {url!r}, carried, use_drive)


{name}()'''


def colab_notebook(path: Path, lesson: Lesson, files: Mapping[str, bytes], url: str = "") -> bytes:
    """The notebook at `path`, with `files` to lay over the kit at `url`, or in place of one."""
    text = "\n".join(cell.source for cell in read_notebook(path).cells)
    is_for_a_gpu = "pick_device(" in text
    files = without_unread_pairs(files, text)
    document = json.loads(path.read_bytes())
    cells = [_set_up_cell(lesson, files, url), *filter(None, map(_own_part, document["cells"]))]
    if not any("id" in cell for cell in cells[1:]):  # Colab's version of the format has none
        del cells[0]["id"]
    metadata = (document.get("metadata") or {}) | {"attention_lab_colab": _seal(cells)}
    if is_for_a_gpu:
        metadata = {"accelerator": "GPU", "colab": {"gpuType": "T4"}} | metadata
    return f"{json.dumps(document | {'cells': cells, 'metadata': metadata}, indent=1)}\n".encode()


def is_untouched(path: Path) -> bool:
    """Whether this is a notebook that we wrote, and that nobody has worked in since."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        document = json.loads(path.read_bytes())
        return bool(document["metadata"]["attention_lab_colab"] == _seal(document["cells"]))
    return False


def require_address(url: str) -> None:
    with suppress(ValueError):
        parts = urlsplit(url)
        has_a_place = parts.hostname if parts.scheme in ("http", "https") else None
        if (has_a_place or parts.scheme == "file") and url.isprintable():
            return
    raise LabError(f"{url!r} is no address. It must begin with https:// and lead to the kit's zip.")


def _set_up_cell(lesson: Lesson, files: Mapping[str, bytes], url: str) -> dict[str, Any]:
    # Inside a function, so that no answer can come to lean on one of its imports.
    code = Path(__file__).with_name("set_up_cell.py").read_text(encoding="utf-8")
    source = _CELL.format(
        name=SET_UP,
        carried=_packed(files),
        code=textwrap.indent(code.partition("\n")[2], "    "),
        lesson=lesson.name,
        url=quote(url, safe=punctuation),
    )
    return {
        "cell_type": "code",
        "id": "attention-lab-set-up",
        "metadata": {"cellView": "form", "jupyter": {"source_hidden": True}},
        "execution_count": None,
        "outputs": [],
        "source": source.splitlines(keepends=True),
    }


def _packed(files: Mapping[str, bytes]) -> str:
    """Compressed as a whole, since the files have much in common."""
    if sum(map(len, files.values())) > MAX_CARRIED_MB * 2**20:
        largest = Path(max(files, key=lambda name: len(files[name]))).name
        raise LabError(
            f"A notebook can carry {MAX_CARRIED_MB} MB, and this lesson has more: its largest file "
            f"is {largest}. Post a kit, and pass its address with --url."
        )
    with zipfile.ZipFile(archive_bytes := io.BytesIO(), "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    text = base64.b64encode(lzma.compress(archive_bytes.getvalue())).decode()
    return "\n".join(text[start : start + _LINE] for start in range(0, len(text), _LINE))


def _own_part(cell: dict[str, Any]) -> dict[str, Any] | None:
    """A notebook that has been to Colab before has a set-up cell already."""
    source = "".join(cell.get("source") or "")
    if (own := without_set_up(source)) == source:
        return cell
    kept = {"source": own, "metadata": {}} | ({"id": "from-set-up"} if "id" in cell else {})
    return cell | kept if own else None


def _seal(cells: list[Any]) -> dict[str, Any]:
    return {"format": FORMAT, "checksum": hashlib.sha256(json.dumps(cells).encode()).hexdigest()}

"""What all of our own files have in common."""

import json
from pathlib import Path
from typing import Any

from grader.errors import LabError


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A JSON object with a `format`. A damaged one raises ValueError, KeyError or TypeError."""
    fields: dict[str, Any] = json.loads(path.read_bytes())
    require_known_format(fields, newest, path)
    return fields


def require_known_format(fields: dict[str, Any], newest: int, what: object) -> None:
    if fields["format"] > newest:
        raise LabError(f"{what} comes from a newer Attention Lab. Upgrade to open it.")


def write_whole(path: Path, content: bytes, mode: int = 0o666) -> None:
    """No reader, and no kill, ever finds half of the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.touch(mode)
    partial.write_bytes(content)
    partial.replace(path)

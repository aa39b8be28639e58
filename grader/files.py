"""What all of our own files have in common."""

import json
import secrets
import shutil
from contextlib import suppress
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


def write_whole(path: Path, content: bytes, mode: int = 0o666, *, alone: bool = True) -> None:
    """No reader, and no kill, ever finds half of the file.

    Pass `alone=False` if no lock keeps a second writer away. A kill may then leave a hidden file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.parent / f".{path.name if alone else secrets.token_hex(8)}.partial"
    try:
        partial.touch(mode)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def describe_os_error(error: OSError) -> str:
    """The cause, and the file if it is known, as in "Permission denied: grades.csv"."""
    if isinstance(error, shutil.Error) and isinstance(error.args[0], list):
        return str(error.args[0][0][-1])  # copytree lists every file that failed
    cause = error.strerror or str(error)
    path = error.filename2 or error.filename  # of a copy, the one being written
    return f"{cause}: {path}" if path else cause

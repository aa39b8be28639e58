"""The files in a folder or a zip, and in the zips that a folder holds. Nothing is unpacked."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from grader.errors import LabError
from grader.reading.notebook import MAX_FILE_MB

MAX_FILES = 2_000
MAX_DEPTH = 10
_LITTER = {"__MACOSX", "__pycache__", "venv"}
READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
PLAIN_COMPRESSION = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # no other can stop at a limit


@dataclass(frozen=True)
class Entry:
    path: Path  # within what was handed in; for people to read
    size: int
    file: Path
    member: zipfile.ZipInfo | None = None  # if `file` is the zip that holds it

    @property
    def name(self) -> str:
        return self.path.name

    def read(self, limit: int = MAX_FILE_MB * 2**20) -> bytes:
        limit = min(limit, self.size)
        try:
            if self.member is None:
                with self.file.open("rb") as file:
                    return file.read(limit)
            if self.member.compress_type not in PLAIN_COMPRESSION:
                raise ValueError("only plain zip compression is read")
            with zipfile.ZipFile(self.file) as archive, archive.open(self.member) as member:
                return member.read(limit)
        except READ_ERRORS as error:
            raise LabError(f"Cannot read {self.path}: {error}.") from None


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def entries(path: Path) -> list[Entry]:
    """In order of name, without links, hidden files or an archiver's litter."""
    found = _in_folder(path, Path()) if path.is_dir() else _in_zip(path, Path())
    files = list(islice(found, MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise LabError(f"There are more than {MAX_FILES:,} files.")
    return sorted(files, key=lambda entry: entry.path)


def _in_folder(root: Path, folder: Path) -> Iterator[Entry]:
    if len(folder.parts) > MAX_DEPTH:
        raise LabError(f"Its folders are nested more than {MAX_DEPTH} deep.")
    for file in (root / folder).iterdir():
        path = folder / file.name
        if file.is_symlink() or _is_litter(file.name):
            continue
        if file.is_dir():
            yield from _in_folder(root, path)
        elif file.is_file():
            yield Entry(path, file.stat().st_size, file)
            if is_zip(file) and zipfile.is_zipfile(file):
                yield from _in_zip(file, path)


def _in_zip(file: Path, place: Path) -> Iterator[Entry]:
    if file.stat().st_size > MAX_FILE_MB * 2**20:
        raise LabError(f"{file.name} is over {MAX_FILE_MB} MB.")
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except READ_ERRORS as error:
        raise LabError(f"Cannot read {file.name}: {error}.") from None
    for member in members:
        parts = [p for p in PurePosixPath(member.filename.replace("\\", "/")).parts if p != "/"]
        if parts and not member.is_dir() and not any(map(_is_litter, parts)):
            yield Entry(place.joinpath(*parts), member.file_size, file, member)


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER

"""The files in a bulk download, which is a zip or a folder."""

import stat
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from grader.errors import LabError
from grader.reading.file_lists import MAX_DEPTH, PLAIN_COMPRESSION, READ_ERRORS
from grader.reading.notebook import MAX_FILE_MB

MAX_FILES = 20_000
MAX_TOTAL_GB = 4
_LITTER = {"__MACOSX", "__pycache__", "Thumbs.db"}


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]
    size: int
    _read: Callable[[], bytes]
    _is_plain: bool = True  # no link, and stored in a way that can be read up to a limit

    def __str__(self) -> str:
        return "/".join(self.parts)

    @property
    def fault(self) -> str:
        if ".." in self.parts or "" in self.parts or self.parts[0].endswith(":"):
            return "its name leads outside the download"
        if not self._is_plain:
            return "it is a link, or is not compressed in the usual way"
        if len(self.parts) > MAX_DEPTH:
            return f"it lies more than {MAX_DEPTH} folders deep"
        return f"it is over {MAX_FILE_MB} MB" if self.size > MAX_FILE_MB * 2**20 else ""

    def read(self) -> bytes:
        try:
            return self._read()
        except READ_ERRORS as error:
            raise LabError(f"it can't be read ({error})") from None


@contextmanager
def open_download(path: Path, encoding: str | None = None) -> Iterator[list[File]]:
    """The limits are checked before anything is read."""
    if path.is_dir():
        yield _within_limits(path, _in_folder(path, ()))
        return
    try:
        archive = zipfile.ZipFile(path, metadata_encoding=encoding or "utf-8")
    except (UnicodeError, LookupError):
        raise LabError(
            f"The names in {path} are not in {encoding or 'UTF-8'}. Unpack it first, or name "
            "their encoding, as in --encoding cp437 or --encoding gbk."
        ) from None
    except READ_ERRORS as error:
        raise LabError(f"{path} is neither a folder nor a sound zip: {error}.") from None
    with archive:
        members = (
            member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))
        )
        yield _within_limits(path, (_member(archive, member) for member in members))


def _within_limits(path: Path, found: Iterator[File]) -> list[File]:
    files = list(islice(found, MAX_FILES + 1))
    if len(files) > MAX_FILES or sum(file.size for file in files) > MAX_TOTAL_GB * 2**30:
        raise LabError(
            f"{path} holds more than {MAX_FILES:,} files or {MAX_TOTAL_GB} GB, so nothing was "
            "collected. Collect it in parts."
        )
    wanted = [f for f in files if ".." in f.parts or not any(map(_is_litter, f.parts))]
    return sorted(wanted, key=lambda file: file.parts)


def _in_folder(folder: Path, above: tuple[str, ...]) -> Iterator[File]:
    for path in folder.iterdir():
        parts, status = (*above, path.name), path.lstat()
        if not stat.S_ISDIR(status.st_mode) or len(parts) > MAX_DEPTH:
            yield File(parts, status.st_size, path.read_bytes, stat.S_ISREG(status.st_mode))
        elif not _is_litter(path.name):
            yield from _in_folder(path, parts)


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> File:
    parts = tuple(part for part in member.filename.replace("\\", "/").split("/") if part != ".")
    is_usual = member.compress_type in PLAIN_COMPRESSION
    is_plain = is_usual and not stat.S_ISLNK(member.external_attr >> 16)
    return File(parts or ("",), member.file_size, partial(_read, archive, member), is_plain)


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size)  # and no more, whatever it really unpacks to


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER

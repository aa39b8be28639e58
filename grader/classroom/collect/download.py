"""The files in an LMS's bulk download, which is a zip or a folder."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from grader.errors import LabError
from grader.reading.file_lists import (
    MAX_DEPTH,
    READ_ERRORS,
    ListedFile,
    in_folder,
    in_zip,
    is_litter,
)
from grader.reading.notebook import MAX_FILE_MB

MAX_FILES = 20_000
MAX_TOTAL_GB = 4


@contextmanager
def open_download(path: Path, encoding: str | None = None) -> Iterator[list[ListedFile]]:
    """List a download's files, for reading. One that is past the limits raises LabError."""
    if path.is_dir():
        yield _within_limits(path, in_folder(path))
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
        yield _within_limits(path, in_zip(archive.infolist(), archive.open))


def require_collectable(file: ListedFile) -> None:
    if ".." in file.parts or "" in file.parts or file.parts[0].endswith(":"):
        raise LabError("its name leads outside the download")
    if file.is_special or not file.is_plainly_stored:
        raise LabError("it is a link, or is not compressed in the usual way")
    if len(file.parts) > MAX_DEPTH:
        raise LabError(f"it lies more than {MAX_DEPTH} folders deep")
    if file.size > MAX_FILE_MB * 2**20:
        raise LabError(f"it is over {MAX_FILE_MB} MB")


def _within_limits(path: Path, found: Iterator[ListedFile]) -> list[ListedFile]:
    files = list(islice(found, MAX_FILES + 1))
    if len(files) > MAX_FILES or sum(file.size for file in files) > MAX_TOTAL_GB * 2**30:
        raise LabError(
            f"{path} holds more than {MAX_FILES:,} files or {MAX_TOTAL_GB} GB, so nothing was "
            "collected. Collect it in parts."
        )
    wanted = [f for f in files if ".." in f.parts or not any(map(is_litter, f.parts))]
    return sorted(wanted, key=lambda file: file.parts)

"""A CSV sheet as Excel or an LMS saved it. It can be written back with only some fields changed."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from grader.classroom.course.roster import simplified
from grader.errors import LabError

MAX_SHEET_MB = 20
MAX_TITLE_ROWS = 20

# What a column may be called, the likeliest first. A student's id is the first that they have.
IDS = (
    *("sis login id", "username", "user name", "login", "netid", "student id", "sis user id"),
    *("user id", "id", "identifier", "student number", "学号"),
)
EMAILS = ("email", "email address", "e mail", "e mail address", "邮箱")
NAMES = ("student", "full name", "name", "student name", "姓名")
FIRST_NAMES = ("first name", "firstname", "given name")
LAST_NAMES = ("last name", "lastname", "surname", "family name")

_PARTICIPANT = re.compile(r"[^\d@]+(\d+)")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+")


@dataclass(frozen=True)
class Row:
    line: int
    fields: list[str]
    text: str  # exactly as in the file

    def __getitem__(self, column: int | None) -> str:
        is_there = column is not None and column < len(self.fields)
        return self.fields[column or 0].strip() if is_there else ""


@dataclass(frozen=True)
class Sheet:
    path: Path
    encoding: str
    delimiter: str
    rows: list[Row]  # all of them
    header: Row

    @classmethod
    def read(cls, path: Path, encoding: str | None = None) -> Self:
        text, encoding = _text(path, encoding)
        damage = None
        for delimiter in sorted(",;\t", key=text[:5000].count, reverse=True):
            try:
                rows = list(_rows(text, delimiter))
            except csv.Error as error:
                damage = damage or LabError(f"{path} is not a sound CSV file: {error}.")
                continue
            for row in islice((r for r in rows if any(r.fields)), MAX_TITLE_ROWS):
                sheet = cls(path, encoding, delimiter, rows, row)
                has_no_other_delimiter = len(row.fields) > 1 or not re.search("[,;\t]", row.text)
                if has_no_other_delimiter and (
                    sheet.column(*IDS, *EMAILS) is not None or sheet.is_moodle
                ):
                    return sheet
        raise damage or LabError(
            f"{path} has no header that says who the students are. One of its first "
            f"{MAX_TITLE_ROWS} rows must name a column id, username or email."
        )

    @property
    def body(self) -> list[Row]:
        return [r for r in self.rows if r.line > self.header.line and "".join(r.fields).strip()]

    @property
    def is_moodle(self) -> bool:
        """Its headers may be in any language, but each row starts as "Participant 123" does."""
        if simplified(self.header[0]) == "identifier" and self.column("full name") is not None:
            return True
        return (
            len(self.header.fields) >= 6
            and all(self.header[column] for column in range(6))
            and not _PARTICIPANT.fullmatch(self.header[0])
            and all(_PARTICIPANT.fullmatch(row[0]) and self.email(row) for row in self.body)
            and self.constant_column is not None
        )

    @property
    def constant_column(self) -> int | None:
        """The last in which every row has the same positive number, as Moodle's maximum does."""
        rows = self.body
        for column in reversed(range(4, len(self.header.fields))):
            values = {row[column] for row in rows}
            if len(values) == 1 and re.fullmatch(r"[1-9]\d*[.,]\d\d+", values.pop()):
                return column
        return None

    def column(self, *names: str) -> int | None:
        return next(iter(self.columns(*names)), None)

    def columns(self, *names: str) -> list[int]:
        headers = [simplified(field) for field in self.header.fields]
        return [index for name in names for index, header in enumerate(headers) if header == name]

    def participant(self, row: Row) -> str:
        found = _PARTICIPANT.fullmatch(row[0])
        return found[1] if found else ""

    def email(self, row: Row) -> str:
        return next(filter(_EMAIL.fullmatch, (row[column] for column in range(2, 5))), "")

    def with_fields(self, changes: Mapping[tuple[int, int], str]) -> bytes:
        """The file with other values at these (line, column) places, and no other change."""
        lines = {row.line: row.text for row in self.rows}
        for (line, column), value in changes.items():
            lines[line] = self._replaced(lines[line], column, value)
        return "".join(lines.values()).encode(self.encoding)

    def _replaced(self, text: str, column: int, value: str) -> str:
        record, mark = text.rstrip("\r\n"), self.delimiter
        fields = re.findall(rf'((?:"(?:[^"]|"")*")?[^{mark}]*){mark}', record + mark)
        fields += [""] * (column + 1 - len(fields))
        needs_quotes = fields[column].startswith('"') or mark in value
        fields[column] = f'"{value}"' if needs_quotes else value
        return mark.join(fields) + text[len(record) :]


def _text(path: Path, encoding: str | None) -> tuple[str, str]:
    try:
        if path.stat().st_size > MAX_SHEET_MB * 2**20:
            raise LabError(f"{path} is over {MAX_SHEET_MB} MB.")
        content = path.read_bytes()
        if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise LabError(f"{path} is a workbook or a zip. Save the sheet as CSV.")
        encoding = encoding or json.detect_encoding(content)  # UTF-8 or UTF-16, by any mark
        return content.decode(encoding), encoding
    except OSError as error:
        raise LabError(f"Cannot read {path}: {error.strerror}.") from None
    except LookupError:
        raise LabError(f"There is no encoding called {encoding}.") from None
    except UnicodeError:
        raise LabError(
            f'{path} is not in {encoding}. Save it as "CSV UTF-8", or name its encoding, as in '
            "--encoding cp1252 or --encoding gbk."
        ) from None


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline="").readlines()
    reader, start = csv.reader(lines, delimiter=delimiter, strict=True), 0
    for fields in reader:
        yield Row(start + 1, fields, "".join(lines[start : reader.line_num]))
        start = reader.line_num

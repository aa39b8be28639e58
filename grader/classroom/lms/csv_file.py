"""A CSV file's rows. It can be written back with only some fields changed."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from grader.classroom.lms.rows import Changes, Row
from grader.errors import LabError


@dataclass(frozen=True)
class CsvFile:
    encoding: str
    delimiter: str
    rows: list[Row]

    def with_fields(self, changes: Changes) -> bytes:
        lines = {row.line: row.text for row in self.rows}
        for (line, column), value in changes.items():
            lines[line] = self._replaced(lines[line], column, str(value))
        try:
            return "".join(lines.values()).encode(self.encoding)
        except UnicodeError:
            raise LabError(f"A word of the scale can't be written in {self.encoding}.") from None

    def _replaced(self, text: str, column: int, value: str) -> str:
        record, mark = text.rstrip("\r\n"), self.delimiter
        fields = re.findall(rf'((?:"(?:[^"]|"")*")?[^{mark}]*){mark}', record + mark)
        fields += [""] * (column + 1 - len(fields))
        needs_quotes = fields[column].startswith('"') or re.search(f'[{mark}"\r\n]', value)
        fields[column] = '"' + value.replace('"', '""') + '"' if needs_quotes else value
        return mark.join(fields) + text[len(record) :]


def readings(path: Path, content: bytes, encoding: str | None) -> Iterator[CsvFile]:
    """The file as each delimiter divides it, the likeliest first."""
    encoding = encoding or json.detect_encoding(content)  # UTF-8 or UTF-16, by any mark
    try:
        text = content.decode(encoding)
    except LookupError:
        raise LabError(f"There is no encoding called {encoding}.") from None
    except UnicodeError:
        raise LabError(
            f'{path} is not in {encoding}. Save it as "CSV UTF-8", or name its encoding, as in '
            "--encoding cp1252 or --encoding gbk."
        ) from None
    for delimiter in sorted(",;\t", key=text[:5000].count, reverse=True):
        yield CsvFile(encoding, delimiter, list(_rows(text, delimiter)))


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    lines, start = io.StringIO(text, newline="").readlines(), 0
    while start < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, strict=True)
        try:
            fields = next(reader)
        except csv.Error:
            yield Row(start + 1, [], lines[start], is_damaged=True)
            start += 1
        else:
            yield Row(start + 1, fields, "".join(lines[start : start + reader.line_num]))
            start += reader.line_num

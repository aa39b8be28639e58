"""A sheet's row, whichever kind of file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass

# New values by (line, column). Text is a mark as a CSV file has it, or a word of a scale.
Changes = Mapping[tuple[int, int], str | float]


@dataclass(frozen=True)
class Row:
    line: int
    fields: list[str]
    text: str = ""  # exactly as in a CSV file
    is_damaged: bool = False  # its quotes don't pair up, so it has no fields

    def __getitem__(self, column: int | None) -> str:
        is_there = column is not None and column < len(self.fields)
        return self.fields[column or 0].strip() if is_there else ""

    @property
    def is_empty(self) -> bool:
        return not (self.is_damaged or "".join(self.fields).strip())

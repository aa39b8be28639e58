"""What is wrong in one test, as data. `wording.py` has the sentence for each kind."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any


class Basis(IntEnum):
    """What a finding rests on. Within one test, the lowest is reported."""

    CONTRACT = 0
    SHAPE = 1
    CHANGED_INPUT = 2
    CLAIM = 3
    NOT_FINITE = 4
    PATTERN = 5
    ERROR = 6
    EXAMPLE = 7
    SIDE_EFFECT = 8  # the values are right; their dtype, device or gradients are not
    LAST_RESORT = 9


@dataclass(frozen=True)
class Finding:
    basis: Basis
    kind: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    value: str = ""  # the key of the recorded value that it is about, if any
    clue: "Finding | None" = None  # a further observation about the same thing


def found(basis: Basis, kind: str, clue: Finding | None = None, **facts: Any) -> Finding:
    return Finding(basis, kind, facts, clue=clue)

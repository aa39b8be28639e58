"""Recognise a known mistake by its wrong numbers, without shipping its code."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from grader.diagnosis.compare import magnitude, same_numbers
from grader.diagnosis.faults import find_faults, wrong_values
from grader.recording.recording import Array, Recording, Value

PROJECTIONS = 4
MAX_MARKS_A_TEST = 3
# A match is this much nearer to the mistake than the mistake is to the reference.
_NEARNESS = 0.01


@dataclass(frozen=True)
class WrongValue:
    """One wrong, finite value."""

    test: str
    value: str
    shape: list[int]
    projection: list[float]
    radius: float


@dataclass(frozen=True)
class Fingerprint:
    diagnosis: str
    failed: list[str]
    marks: list[WrongValue]
    wrong: dict[str, list[str]] | None = None  # the wrong values of each failed test, if known


@dataclass(frozen=True)
class Recognised:
    diagnosis: str
    explains_all: bool  # every value that the mistake gets right is right


def take_fingerprint(diagnosis: str, got: Recording, expected: Recording) -> Fingerprint:
    failed = [test for test in expected if test in got and find_faults(got[test], expected[test])]
    marks: list[WrongValue] = []
    for test in failed:
        found = [
            _wrong_value(test, name, got[test].values[name], value)
            for name, value in expected[test].values.items()
            if name in got[test].values
        ]
        marks += list(filter(None, found))[:MAX_MARKS_A_TEST]
    wrong = {test: wrong_values(got[test], expected[test]) for test in failed}
    return Fingerprint(diagnosis, failed, marks, wrong)


def recognise(
    got: Recording, wrong: dict[str, list[str]], known: list[Fingerprint]
) -> Recognised | None:
    """The one known mistake that explains the first failure. `wrong` is as in a Fingerprint."""
    failed = list(wrong)
    fits: dict[tuple[bool, bool, int], set[str]] = {}
    for fingerprint in known:
        # A diagnosis may say what is right, so that must be right here too.
        allowed = wrong if fingerprint.wrong is None else fingerprint.wrong
        explained = [set(wrong[test]) <= set(allowed.get(test, ())) for test in failed]
        if explained[0] and (witnesses := _witnesses(got, failed, fingerprint)):
            rank = (all(explained), fingerprint.failed == failed, witnesses)
            fits.setdefault(rank, set()).add(fingerprint.diagnosis)
    if not fits or len(best := fits[max(fits)]) > 1:
        return None
    return Recognised(best.pop(), max(fits)[0])


def _witnesses(got: Recording, failed: list[str], fingerprint: Fingerprint) -> int:
    """How many marks the recording bears out, or 0 if anything speaks against the mistake.

    A later test may fail for a second reason. The first failure must be this mistake's.
    """
    if failed[0] not in fingerprint.failed:
        return 0
    count = 0
    for mark in fingerprint.marks:
        value = got[mark.test].values.get(mark.value) if mark.test in got else None
        if value is None or value.array is None or not np.isfinite(value.array).all():
            if mark.test == failed[0]:
                return 0
            continue
        distance = magnitude(_project(value.array) - mark.projection)
        if value.shape != mark.shape or distance > mark.radius:
            return 0
        count += 1
    return count


def _wrong_value(test: str, name: str, got: Value, expected: Value) -> WrongValue | None:
    if got.array is None or expected.array is None or same_numbers(got, expected):
        return None
    if not got.array.size or not np.isfinite(got.array).all():
        return None
    projection = _project(got.array)
    is_float = got.array.dtype.kind == "f"
    rounding = (expected.tolerance if is_float else 1e-7) * (expected.scale or magnitude(got.array))
    if got.array.size != expected.array.size:
        radius = rounding
    else:
        gap = magnitude(projection - _project(np.nan_to_num(expected.array, posinf=0, neginf=0)))
        if gap < 4 * rounding or not gap:  # a shape alone, or too near to tell from rounding
            return None
        radius = max(_NEARNESS * gap, rounding) if is_float else rounding
    rounded = [float(f"{x:.9g}") for x in projection]
    return WrongValue(test, name, got.shape, rounded, float(f"{radius:.2g}"))


def _project(array: Array) -> Array:
    return (
        _directions(1 << array.size.bit_length())[:, : array.size]
        @ array.ravel()
        / np.sqrt(max(array.size, 1))
    )


@cache
def _directions(capacity: int) -> Array:
    return np.random.RandomState(0).standard_normal((capacity, PROJECTIONS)).T

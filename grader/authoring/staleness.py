"""Whether a generated file on disk is what a build gives. Machines round differently."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grader.checking.keys import RIGHT_STEPS
from grader.diagnosis.compare import equal, magnitude
from grader.lessons.lesson import RECORDINGS
from grader.recording.recording import RecordedTest, Value, unpack


def is_current(path: Path, content: bytes) -> bool:
    if not path.is_file():
        return False
    if path.name != RECORDINGS:
        return path.read_bytes() == content
    try:
        (old, old_prints), (new, new_prints) = unpack(path.read_bytes()), unpack(content)
    except ValueError:
        return False
    return {name: list(tests) for name, tests in old.items()} == {
        name: list(tests) for name, tests in new.items()
    } and all(
        all(_same_test(old[name][test], recorded) for test, recorded in new[name].items())
        and len(old_prints[name]) == len(new_prints[name])
        and all(map(_same_fingerprint, old_prints[name], new_prints[name]))
        and _same_steps(
            old_prints.get(RIGHT_STEPS, {}).get(name), new_prints[RIGHT_STEPS].get(name)
        )
        for name in new
    )


def _same_steps(old: dict[str, Any] | None, new: dict[str, Any] | None) -> bool:
    """Ties and half precision fall differently from one machine to the next, so most decide."""
    if old is None or new is None or old.keys() != new.keys():
        return old == new
    if any(
        [m[:2] for m in old[t]["milestones"]] != [m[:2] for m in new[t]["milestones"]] for t in new
    ):
        return False
    found = []
    for test in new:
        ours, theirs = (np.array(each[test]["values"]).reshape(-1, 4) for each in (old, new))
        is_near = np.abs(np.arcsinh(ours[:, None, 0]) - np.arcsinh(theirs[None, :, 0])) < 1e-3
        found += [*is_near.any(0), *is_near.any(1)]
    return not found or bool(np.mean(found) > 0.97)


def _same_test(old: RecordedTest, new: RecordedTest) -> bool:
    return (
        replace(old, values={}) == replace(new, values={})
        and list(old.values) == list(new.values)
        and all(
            equal(old.values[name], value) and _described(old.values[name]) == _described(value)
            for name, value in new.values.items()
        )
    )


def _described(value: Value) -> tuple[object, ...]:
    return value.tolerance, value.subject, value.axes


def _same_fingerprint(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """A mark at the edge of rounding may exist on one machine only, so shared ones decide."""
    marks = {(mark["test"], mark["value"]): mark for mark in old["marks"]}
    near = [
        magnitude(np.subtract(twin["projection"], mark["projection"])) <= mark["radius"]
        for mark in new["marks"]
        if (twin := marks.get((mark["test"], mark["value"])))
    ]
    return old["diagnosis"] == new["diagnosis"] and all(near) and bool(near) == bool(new["marks"])

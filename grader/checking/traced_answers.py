"""Trace an exercise's right answers, for the file that ships with a lesson."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from grader.diagnosis.lines.right_steps import RightSteps
from grader.errors import LabError
from grader.reading.program import Program
from grader.recording.recording import Recording
from grader.recording.tracing.trace import Trace

VERSION = 1  # raise it when the tracer or a summary changes, so that a build traces again


def right_steps_to_ship(
    programs: Sequence[Program],
    words: Mapping[str, str],
    suite: bytes,
    trace: Callable[[Program], Recording],
    shipped: Mapping[str, Any],
    strict: bool = True,
) -> Mapping[str, Any]:
    """The first of `programs` is the reference. `shipped` is kept if nothing has changed."""
    sources = repr((VERSION, list(map(_sources, programs)), dict(words), suite.splitlines()))
    digest = hashlib.sha256(sources.encode()).hexdigest()[:16]
    if shipped.get("digest") == digest:
        return shipped
    recordings, found = list(map(trace, programs)), {}
    for test in recordings[0]:
        reference, *others = (each[test].trace or Trace() for each in recordings)
        found[test] = RightSteps.gather(reference, others, words)
    named = {milestone[0] for each in found.values() for milestone in each.milestones}
    if strict and (missing := [text for text in words if words[text] not in named]):
        name = programs[0].name
        raise LabError(f"STEPS: the reference for `{name}` computes no {missing[0]!r}.")
    return {"digest": digest, "tests": {test: vars(steps) for test, steps in found.items()}}


def _sources(program: Program) -> list[object]:
    return [program.source, *map(_sources, program.parts)]

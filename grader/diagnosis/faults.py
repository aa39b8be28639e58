"""Compare one recorded test with the reference's, and find the most telling fault."""

from dataclasses import replace

import numpy as np

from grader.diagnosis.compare import close, equal, same_kind, same_numbers
from grader.diagnosis.finding import Basis, Finding, found
from grader.diagnosis.parameters import parameter_fault
from grader.diagnosis.patterns import Mismatch, find_pattern, locate
from grader.recording.recording import Array, RecordedTest, Stop, Value, ValueName

MAX_LISTED = 12


def find_faults(got: RecordedTest, expected: RecordedTest) -> list[Finding]:
    """The most telling first; none if the test passes. Of a hidden test, none quotes the answer."""
    findings = [*_stop(got, expected), *_promises(got, expected)]
    is_complete = (
        expected.values.keys() <= got.values.keys()
        and expected.claims.keys() <= got.claims.keys()
        and len(expected.parameters) == len(got.parameters)
    )
    # If the test skipped a value and went on, the later ones of that name are out of step.
    skipped = expected.values.keys() - got.values.keys() if got.stop is None else set()
    unsure = {ValueName.read(name).label for name in skipped}
    for name in wrong_values(got, expected):
        if name in got.values and ValueName.read(name).label not in unsure:
            findings.append(_value(name, got, expected))
            if findings[-1].kind != "only the dtype":
                break  # later values usually follow from this one
    if not is_complete and got.stop is None:
        findings.append(found(Basis.LAST_RESORT, "incomplete"))
    if got.incomparable:
        findings.append(found(Basis.LAST_RESORT, "incomparable"))
    return sorted(findings, key=lambda finding: finding.basis)


def wrong_values(got: RecordedTest, expected: RecordedTest) -> list[str]:
    """The names of those that are missing, or unlike the reference's."""
    return [
        name
        for name, value in expected.values.items()
        if name not in got.values or not equal(got.values[name], value)
    ]


def _stop(got: RecordedTest, expected: RecordedTest) -> list[Finding]:
    if got.stop is None:
        return []
    if expected.hidden:
        is_off_limits = got.stop is Stop.OFF_LIMITS
        return [found(Basis.ERROR, "hidden off limits" if is_off_limits else "hidden error")]
    is_error = got.stop in (Stop.ERROR, Stop.UNUSABLE_RESULT)
    return [Finding(Basis.ERROR if is_error else Basis.CONTRACT, got.stop, got.details)]


def _promises(got: RecordedTest, expected: RecordedTest) -> list[Finding]:
    def quoted(finding: Finding, otherwise: str) -> Finding:
        return found(finding.basis, otherwise) if expected.hidden else finding

    broken = [claim for claim in expected.claims if not got.claims.get(claim, True)]
    findings = [found(Basis.CLAIM, "claim", diagnosis=claim) for claim in broken]
    constructions = [*expected.constructions, *[""] * len(expected.parameters)]
    for parameters, wanted, call in zip(
        got.parameters, expected.parameters, constructions, strict=False
    ):
        if fault := parameter_fault(parameters, wanted):
            fault = replace(fault, facts={**fault.facts, "call": call})
            findings.append(quoted(fault, "hidden parameters"))
    if got.changed_input:
        fault = found(Basis.CHANGED_INPUT, "changed input", name=got.changed_input)
        findings.append(quoted(fault, "hidden changed input"))
    if got.device_fault:
        lines = {"line": got.device_line, "origin": got.device_origin}
        fault = Finding(Basis.SIDE_EFFECT, got.device_fault, lines)
        findings.append(quoted(fault, "hidden device"))
    return findings


def _value(name: str, recorded: RecordedTest, reference: RecordedTest) -> Finding:
    got, value_name = recorded.values[name], ValueName.read(name)
    if not value_name.is_gradient:
        finding = _difference(got, reference.values[name], reference)
        is_quoted = len(got.calls) == 1 and not reference.hidden
        call = {"call": got.calls[0]} if is_quoted else {}
        return replace(finding, facts={**call, **finding.facts}, value=name)
    if got.array is None or not got.array.any():
        return found(Basis.SIDE_EFFECT, "no gradient", leaf=value_name.label)
    if not np.isfinite(got.array).all():
        return found(Basis.NOT_FINITE, "gradient not finite", leaf=value_name.label)
    return found(Basis.SIDE_EFFECT, "wrong gradient", leaf=value_name.label)


def _difference(got: Value, expected: Value, reference: RecordedTest) -> Finding:
    kinds = {"wanted": expected.kind, "got": "" if reference.hidden else got.kind}
    if got.shape != expected.shape and (got.array is not None or got.shape):
        return _shape(got, expected, reference)
    if got.array is None or expected.array is None:
        return Finding(Basis.SHAPE, "wrong type", kinds)
    if not same_kind(got, expected):
        if same_numbers(got, expected):
            return Finding(Basis.SIDE_EFFECT, "only the dtype", kinds)
        if got.array.dtype.kind != expected.array.dtype.kind:
            return Finding(Basis.SHAPE, "wrong dtype", kinds)
    broken = ~np.isfinite(got.array) & np.isfinite(expected.array)
    if broken.any():
        return found(Basis.NOT_FINITE, "NaN" if np.isnan(got.array[broken]).any() else "infinity")
    mismatch = Mismatch(got.array, expected.array, expected.tolerance)
    if expected.kind != "list" and (pattern := find_pattern(mismatch)):
        return pattern
    if reference.hidden:
        return found(Basis.EXAMPLE, "hidden value")
    if len(got.calls) > 1 and len(got.calls) == got.array.size:
        return _one_of_many_calls(mismatch, got.calls)
    return _example(mismatch)


def _shape(got: Value, expected: Value, reference: RecordedTest) -> Finding:
    if reference.hidden:
        return found(Basis.SHAPE, "hidden shape")
    if expected.kind == "list" and got.array is not None and expected.array is not None:
        clue = _cut_short(got.array, expected.array)
        return found(Basis.SHAPE, "wrong list", clue, got=got.array, wanted=expected.array)
    others = (
        name
        for name, value in reference.values.items()
        if value is not expected and not ValueName.read(name).repeat and equal(got, value)
    )
    clue = None
    if got.array is not None and expected.array is not None:
        clue = _cut_short(got.array, expected.array)
    if other := next(others, None):
        clue = found(Basis.SHAPE, "another result", other=other)
    elif sorted(got.shape) == sorted(expected.shape):
        clue = found(Basis.SHAPE, "order of axes")
    elif [n for n in got.shape if n != 1] == [n for n in expected.shape if n != 1]:
        clue = found(Basis.SHAPE, "axes of size 1")
    elif clue is None:
        clue = found(Basis.SHAPE, "products", got=got.shape, wanted=expected.shape)
    return found(Basis.SHAPE, "wrong shape", clue, got=got.shape, wanted=expected.shape)


def _cut_short(got: Array, wanted: Array) -> Finding | None:
    """Whether one is the other, with entries added at an end of one axis."""
    if got.ndim != wanted.ndim or min(got.size, wanted.size) < 1 + (got.dtype.kind != "i"):
        return None
    axes = [axis for axis in range(got.ndim) if got.shape[axis] != wanted.shape[axis]]
    if len(axes) != 1:
        return None
    ours, theirs = (np.moveaxis(array, axes[0], 0) for array in (wanted, got))
    common, kind = (
        min(len(ours), len(theirs)),
        "too long" if len(theirs) > len(ours) else "too short",
    )
    for end, part in (("end", slice(common)), ("start", slice(-common, None))):
        if close(theirs[part], ours[part], 1e-4).all():
            facts = {"count": abs(len(ours) - len(theirs)), "axis": (wanted.shape, axes[0])}
            return Finding(Basis.SHAPE, kind, facts | {"end": end})
    return None


def _one_of_many_calls(m: Mismatch, calls: list[str]) -> Finding:
    wrong = np.flatnonzero(~close(m.got, m.wanted, m.tolerance))
    at = int(wrong[0]) if len(wrong) else 0
    facts = {"count": len(wrong), "size": len(calls), "call": calls[at]}
    facts |= {"got": m.got.flat[at], "wanted": m.wanted.flat[at]}
    return Finding(Basis.EXAMPLE, "one of many calls", facts)


def _example(m: Mismatch) -> Finding:
    if m.wanted.size <= MAX_LISTED:
        return found(Basis.EXAMPLE, "wrong numbers", locate(m), got=m.got, wanted=m.wanted)
    wrong = np.argwhere(~close(m.got, m.wanted, m.tolerance))
    index = tuple(wrong[0].tolist()) if len(wrong) else (0,) * m.wanted.ndim
    facts = {"count": len(wrong), "size": m.wanted.size, "index": list(index)}
    facts |= {"got": m.got[index], "wanted": m.wanted[index]}
    return Finding(Basis.EXAMPLE, "one of many wrong", facts, clue=locate(m))

"""Compare one recorded test with the reference's, and find the most telling fault."""

from dataclasses import replace

import numpy as np

from grader.diagnosis.compare import close, equal, same_kind, same_numbers
from grader.diagnosis.finding import Basis, Finding, found
from grader.diagnosis.parameters import parameter_fault
from grader.diagnosis.patterns import Mismatch, find_pattern, locate
from grader.recording.recording import RecordedTest, Stop, Value, ValueName

MAX_LISTED = 12


def find_fault(got: RecordedTest, expected: RecordedTest) -> Finding | None:
    """None if the test passes. Of a hidden test, no finding holds what the answer wrote."""
    findings = [*_stop(got, expected), *_promises(got, expected)]
    for name in expected.values:
        if name in got.values and not equal(got.values[name], expected.values[name]):
            findings.append(_value(name, got, expected))
            break  # later values usually follow from this one
    complete = (
        expected.values.keys() <= got.values.keys()
        and expected.claims.keys() <= got.claims.keys()
        and len(expected.parameters) == len(got.parameters)
    )
    if not findings and not complete:
        findings.append(found(Basis.ERROR, "incomplete"))
    return min(findings, key=lambda finding: finding.basis, default=None)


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
    for parameters, wanted in zip(got.parameters, expected.parameters, strict=False):
        if fault := parameter_fault(parameters, wanted):
            findings.append(quoted(fault, "hidden parameters"))
    if got.changed_input:
        fault = found(Basis.CHANGED_INPUT, "changed input", name=got.changed_input)
        findings.append(quoted(fault, "hidden changed input"))
    if got.device_fault:
        fault = found(Basis.SIDE_EFFECT, got.device_fault, line=got.device_line)
        findings.append(quoted(fault, "hidden device"))
    return findings


def _value(name: str, recorded: RecordedTest, reference: RecordedTest) -> Finding:
    got, value_name = recorded.values[name], ValueName.read(name)
    if not value_name.is_gradient:
        return replace(_difference(got, reference.values[name], reference), value=value_name.label)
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
    return found(Basis.EXAMPLE, "hidden value") if reference.hidden else _example(mismatch)


def _shape(got: Value, expected: Value, reference: RecordedTest) -> Finding:
    if reference.hidden:
        return found(Basis.SHAPE, "hidden shape")
    if expected.kind == "list" and got.array is not None and expected.array is not None:
        return found(Basis.SHAPE, "wrong list", got=got.array, wanted=expected.array)
    others = (
        name
        for name, value in reference.values.items()
        if value is not expected and not ValueName.read(name).repeat and equal(got, value)
    )
    clue = None
    if other := next(others, None):
        clue = found(Basis.SHAPE, "another result", other=other)
    elif sorted(got.shape) == sorted(expected.shape):
        clue = found(Basis.SHAPE, "order of axes")
    elif [n for n in got.shape if n != 1] == [n for n in expected.shape if n != 1]:
        clue = found(Basis.SHAPE, "axes of size 1")
    return found(Basis.SHAPE, "wrong shape", clue, got=got.shape, wanted=expected.shape)


def _example(m: Mismatch) -> Finding:
    if m.wanted.size <= MAX_LISTED:
        return found(Basis.EXAMPLE, "wrong numbers", locate(m), got=m.got, wanted=m.wanted)
    wrong = np.argwhere(~close(m.got, m.wanted, m.tolerance))
    index = tuple(wrong[0].tolist()) if len(wrong) else (0,) * m.wanted.ndim
    facts = {"count": len(wrong), "size": m.wanted.size, "index": list(index)}
    facts |= {"got": m.got[index], "wanted": m.wanted[index]}
    return Finding(Basis.EXAMPLE, "one of many wrong", facts, clue=locate(m))

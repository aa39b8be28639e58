"""What is wrong in one test, in the most telling words that its recording supports."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from grader.diagnosis.axes import Axes
from grader.diagnosis.compare import close, equal, same_kind, same_numbers
from grader.diagnosis.parameters import layout_fault
from grader.diagnosis.patterns import Mismatch, find_pattern, locate
from grader.recording.recording import RecordedTest, Stop, Value

MAX_LISTED = 12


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


@dataclass(frozen=True)
class Finding:
    basis: Basis
    text: str


def find_fault(got: RecordedTest, expected: RecordedTest) -> Finding | None:
    """None if the test passes. Of a hidden test, nothing that the answer wrote is quoted."""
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
        findings.append(Finding(Basis.ERROR, "The test did not get the results that it needs."))
    return min(findings, key=lambda finding: finding.basis, default=None)


def _stop(got: RecordedTest, expected: RecordedTest) -> list[Finding]:
    if got.stop is None:
        return []
    if expected.hidden:
        what = {Stop.OFF_LIMITS: "calls a built-in that is off limits"}.get(
            got.stop, "fails to run"
        )
        return [Finding(Basis.ERROR, f"Your code {what} in the test “{expected.title}”")]
    if got.stop is Stop.ERROR:
        return [Finding(Basis.ERROR, f"{got.reason} {Axes(expected.sizes).legend()}".strip())]
    return [Finding(Basis.CONTRACT, got.reason)]


def _promises(got: RecordedTest, expected: RecordedTest) -> list[Finding]:
    findings = [
        Finding(Basis.CLAIM, text) for text in expected.claims if not got.claims.get(text, True)
    ]
    for layout, wanted in zip(got.parameters, expected.parameters, strict=False):
        if fault := layout_fault(layout, wanted):
            unquoted = "Your module's parameters are not the ones that the exercise lists."
            text = (
                unquoted if expected.hidden else f"{fault} {_legend_for(fault, expected)}".strip()
            )
            findings.append(Finding(Basis.CONTRACT, text))
    if got.changed_input:
        which = "an input" if expected.hidden else f"its input `{got.changed_input}`"
        text = (
            f"Your code changes {which} in place, so the caller's tensor is different afterwards. "
            "Look for `+=`, `-=` and the like, assignment to a slice, or a method that ends in `_`."
        )
        findings.append(Finding(Basis.CHANGED_INPUT, text))
    if got.device_fault:
        unquoted = "This works on the CPU, but on a GPU it would mix devices."
        findings.append(
            Finding(Basis.SIDE_EFFECT, unquoted if expected.hidden else got.device_fault)
        )
    return findings


def _legend_for(fault: str, expected: RecordedTest) -> str:
    return Axes(expected.sizes).legend() if "has shape" in fault else ""


def _value(name: str, recorded: RecordedTest, reference: RecordedTest) -> Finding:
    got, expected = recorded.values[name], reference.values[name]
    label = name.split(" (")[0]  # without the number of a repeat
    if label.startswith("gradient of "):
        return _gradient(label.removeprefix("gradient of "), got)
    basis, text = _difference(got, expected, reference)
    return Finding(basis, f"`{label}` {text}")


def _gradient(leaf: str, got: Value) -> Finding:
    if got.array is None or not got.array.any():
        return Finding(
            Basis.SIDE_EFFECT,
            f"No gradient reaches `{leaf}`, so nothing there could be learned. Something cuts it "
            "off from the result, such as `.detach()`, `.data`, `.item()`, `torch.tensor(...)` or "
            "`no_grad`.",
        )
    if not np.isfinite(got.array).all():
        return Finding(
            Basis.NOT_FINITE,
            f"The result is right, but the gradient of `{leaf}` holds NaN or infinity. Look for a "
            "step with an infinite slope, or for a NaN that is computed and then replaced.",
        )
    return Finding(
        Basis.SIDE_EFFECT,
        f"The result is right, but the gradient of `{leaf}` is not: part of the computation is "
        "hidden from autograd, for example by `.detach()`, `.data`, `.item()` or `no_grad`.",
    )


def _difference(got: Value, expected: Value, reference: RecordedTest) -> tuple[Basis, str]:
    axes = Axes(reference.sizes)
    kinds = "has the wrong type." if reference.hidden else f"is {got.kind}."
    wrong_kind = f"should be {expected.kind}, and {kinds}"
    if got.shape != expected.shape and (got.array is not None or got.shape):
        return Basis.SHAPE, _shape(got, expected, reference)
    if got.array is None or expected.array is None:
        return Basis.SHAPE, wrong_kind
    if not same_kind(got, expected):
        if same_numbers(got, expected):
            return Basis.SIDE_EFFECT, f"has the right numbers, but its dtype {wrong_kind}"
        if got.array.dtype.kind != expected.array.dtype.kind:
            return Basis.SHAPE, f"has the wrong dtype: it {wrong_kind}"
    broken = ~np.isfinite(got.array) & np.isfinite(expected.array)
    if broken.any():
        what = "NaN" if np.isnan(got.array[broken]).any() else "infinity"
        return Basis.NOT_FINITE, f"holds {what} in the test “{reference.title}”"
    mismatch = Mismatch(got.array, expected.array, expected.tolerance, axes)
    if expected.kind != "list" and (pattern := find_pattern(mismatch)):
        return Basis.PATTERN, pattern
    if reference.hidden:
        return Basis.EXAMPLE, f"is wrong in the test “{reference.title}”"
    return Basis.EXAMPLE, f"{_example(mismatch, reference.call)} {locate(mismatch)}".strip()


def _shape(got: Value, expected: Value, reference: RecordedTest) -> str:
    if reference.hidden:
        return f"has the wrong shape in the test “{reference.title}”"
    if expected.kind == "list" and got.array is not None and expected.array is not None:
        return f"is {_numbers(got.array)}, and should be {_numbers(expected.array)}."
    axes = Axes(reference.sizes)
    text = f"has shape {axes.shape(got.shape)}, and should have {axes.shape(expected.shape)}."
    for other, value in reference.values.items():
        if value is not expected and " (" not in other and equal(got, value):  # nor a repeat
            return f"{text} It holds what `{other}` should: are your results in the right order?"
    if sorted(got.shape) == sorted(expected.shape):
        return f"{text} The axes are the right ones, in the wrong order."
    if [n for n in got.shape if n != 1] == [n for n in expected.shape if n != 1]:
        return f"{text} Only the axes of size 1 differ, but they decide how it broadcasts."
    return text


def _example(m: Mismatch, call: str) -> str:
    after = f" for `{call}`" if call else ""
    if m.wanted.size <= MAX_LISTED:
        return f"is {_numbers(m.got)}{after}, and should be {_numbers(m.wanted)}."
    wrong = np.argwhere(~close(m.got, m.wanted, m.tolerance))
    index = tuple(wrong[0].tolist()) if len(wrong) else (0,) * m.wanted.ndim
    return (
        f"has the right shape, but {len(wrong)} of its {m.wanted.size} numbers are wrong{after}. "
        f"At {list(index)} it is {_numbers(m.got[index])}, and should be "
        f"{_numbers(m.wanted[index])}."
    )


def _numbers(array: np.ndarray | np.generic) -> str:
    text = np.array2string(
        np.asarray(array),
        separator=", ",
        threshold=2 * MAX_LISTED,
        formatter={"float_kind": "{:.5g}".format, "int_kind": str},
    )
    return " ".join(text.split())

"""Look for a simple relation between wrong numbers and the right ones, of the same shape.

Each pattern returns the end of a sentence that starts with the value's name, or None.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from grader.diagnosis.axes import Axes
from grader.diagnosis.compare import close, magnitude
from grader.recording.recording import Array

MIN_EVIDENCE = 4  # distinct numbers; with fewer, a relation could be chance


@dataclass(frozen=True)
class Mismatch:
    got: Array
    wanted: Array
    tolerance: float
    axes: Axes

    def fits(self, a: Array, b: Array | float) -> bool:
        target = np.broadcast_to(np.asarray(b, np.float64), a.shape)
        return bool(close(a, target, self.tolerance if self.is_float else 1e-9).all())

    def is_explained_by(self, model: Array) -> bool:
        """Under a loose tolerance, fitting is not enough: the model must remove the error."""
        got, model = self.got.astype(np.float64), model.reshape(self.got.shape)
        return self.fits(got, model) and magnitude(got - model) < 0.1 * magnitude(got - self.wanted)

    def axis(self, axis: int) -> str:
        return self.axes.axis(self.wanted.shape, axis)

    @property
    def is_float(self) -> bool:
        return self.wanted.dtype.kind == "f"

    @property
    def is_varied(self) -> bool:
        return bool(np.isfinite(self.wanted).all()) and np.unique(self.wanted).size >= MIN_EVIDENCE

    @property
    def is_distribution(self) -> bool:
        if not (self.is_float and self.wanted.ndim and self.wanted.shape[-1] > 1):
            return False
        sums = self.wanted.sum(-1)
        has_shares = ((self.wanted > 0.01) & (self.wanted < 0.99)).any()
        return bool((self.wanted >= 0).all() and has_shares) and self.fits(sums[sums > 0], 1.0)


def _inverted(m: Mismatch) -> str | None:
    if m.wanted.dtype.kind == "b" and m.wanted.size > 1 and np.array_equal(m.got, ~m.wanted):
        return "is the exact opposite of the right one: True and False have changed places."
    return None


def _constant(m: Mismatch) -> str | None:
    if np.unique(m.got).size == 1 and np.unique(m.wanted).size > 1:
        return f"is {m.got.flat[0].item():.4g} everywhere."
    return None


def _swapped_axes(m: Mismatch) -> str | None:
    shape = m.wanted.shape
    for a, b in combinations(range(len(shape)), 2):
        if shape[a] == shape[b] > 1 and m.fits(m.got.swapaxes(a, b), m.wanted):
            return f"is the right one transposed: {m.axis(a)} and {m.axis(b)} are swapped."
    return None


def _factor(m: Mismatch) -> str | None:
    if not m.is_varied:
        return None
    factor = _slope(m.got, m.wanted, None).item()
    if not m.is_explained_by(factor * m.wanted):
        return None
    if abs(factor + 1) < 1e-3:
        return "has the right size and the wrong sign."
    return f"is the right one times a constant factor of {m.axes.factor(factor)}."


def _offset(m: Mismatch) -> str | None:
    offset = float(np.mean(m.got.astype(np.float64) - m.wanted)) if m.is_varied else 0.0
    if offset and m.is_explained_by(m.wanted + offset):
        return f"is the right one plus a constant, {offset:.4g}."
    return None


def _not_normalised(m: Mismatch) -> str | None:
    if not m.is_distribution:
        return None
    live = m.wanted.sum(-1) > 0
    if m.fits(m.got.sum(-1)[live], 1.0):
        return None
    opening = f"should sum to 1 along {m.axis(-1)}"
    for axis in range(m.got.ndim - 1):
        if m.got.shape[axis] > 1 and m.fits(m.got.sum(axis), 1.0):
            return f"{opening}, and sums to 1 along {m.axis(axis)} instead."
    if m.fits(np.exp(m.got.clip(max=1)), m.wanted):
        return "holds the logarithms of the right numbers."
    sums = m.got.sum(-1)[live]
    negative = " Some entries are negative." if (m.got < 0).any() else ""
    return (
        f"{opening}, and its rows sum to between {sums.min():.3g} and {sums.max():.3g}.{negative}"
    )


def _weight_on_blocked(m: Mismatch) -> str | None:
    if not m.is_distribution:
        return None
    if any(((x > 0) & (x < 1e-7)).any() for x in (m.got, m.wanted)):
        return None  # a saturated softmax has zeros too
    if (m.got[m.wanted == 0] > 1e-3).any():
        return "gives weight to positions that should get exactly none."
    if (m.wanted[m.got == 0] > 1e-2).any():
        return "gives no weight at all to positions that should get some."
    return None


def _temperature(m: Mismatch) -> str | None:
    if not (m.is_distribution and m.is_varied and (m.wanted > 0).all() and (m.got > 0).all()):
        return None
    got, wanted = (np.log(x) - np.log(x).mean(-1, keepdims=True) for x in (m.got, m.wanted))
    factor = _slope(got, wanted, None).item()
    if not close(got, factor * wanted, 10 * m.tolerance).all():
        return None
    effect = "reversed" if factor < 0 else "too sharp" if factor > 1 else "too flat"
    return f"is {effect}: it is what the right scores give when scaled by {m.axes.factor(factor)}."


def _shifted(m: Mismatch) -> str | None:
    for axis, size in enumerate(m.wanted.shape if m.is_varied else ()):
        got, wanted = np.moveaxis(m.got, axis, 0), np.moveaxis(m.wanted, axis, 0)
        if size > 2 and np.unique(wanted[1:-1]).size >= MIN_EVIDENCE:
            if m.fits(got[:-1], wanted[1:]):
                return f"is off by one along {m.axis(axis)}: each entry belongs one place later."
            if m.fits(got[1:], wanted[:-1]):
                return f"is off by one along {m.axis(axis)}: each entry belongs one place earlier."
    return None


def _reordered(m: Mismatch) -> str | None:
    # Any two large samples look alike once sorted, unless they are compared closely.
    tolerance = min(m.tolerance, 1e-4)
    if not (m.is_varied and close(np.sort(m.got, None), np.sort(m.wanted, None), tolerance).all()):
        return None
    for axis in range(m.wanted.ndim):
        if m.fits(np.sort(m.got, axis), np.sort(m.wanted, axis)):
            return f"holds the right numbers in the wrong order along {m.axis(axis)}."
    return (
        "holds the right numbers in the wrong places. A reshape keeps the order of the elements; "
        "it doesn't move an axis."
    )


def _rowwise(m: Mismatch) -> str | None:
    if not (m.is_float and m.is_varied and m.wanted.ndim > 1):
        return None
    got, wanted = (x.reshape(-1, x.shape[-1]).astype(np.float64) for x in (m.got, m.wanted))
    for axis, each in ((1, "row"), (0, "channel (position on the last axis)")):
        if got.shape[axis] < 3 or magnitude(wanted.std(axis)) < 0.2 * magnitude(wanted):
            continue  # too few different numbers to tell
        factors = _slope(got, wanted, axis)
        if factors.all() and m.is_explained_by(factors * wanted):
            return f"is right except that each {each} is multiplied by a factor of its own."
        if m.is_explained_by(wanted + (got - wanted).mean(axis, keepdims=True)):
            return f"is right except that each {each} is shifted by a constant of its own."
    return None


def _one_sided_mask(m: Mismatch) -> str | None:
    if m.wanted.dtype.kind != "b" or m.wanted.size < 2:
        return None
    if not (m.wanted & ~m.got.astype(bool)).any():
        return "is True wherever it should be, but also in places that should be False."
    if not (m.got.astype(bool) & ~m.wanted).any():
        return "is False wherever it should be, but also in places that should be True."
    return None


def _slope(got: Array, wanted: Array, axis: int | None) -> Array:
    wanted = wanted.astype(np.float64)
    energy = np.maximum((wanted * wanted).sum(axis, keepdims=True), 1e-300)
    return (got * wanted).sum(axis, keepdims=True) / energy


_PATTERNS: tuple[Callable[[Mismatch], str | None], ...] = (
    *(_inverted, _constant, _swapped_axes, _factor, _offset, _not_normalised, _weight_on_blocked),
    *(_temperature, _shifted, _reordered, _rowwise, _one_sided_mask),
)


def find_pattern(mismatch: Mismatch) -> str | None:
    with np.errstate(all="ignore"):
        return next(filter(None, (pattern(mismatch) for pattern in _PATTERNS)), None)


def locate(m: Mismatch) -> str:
    """Where the numbers are wrong, or by how little: a clue, when there is no pattern."""
    if m.is_float and m.wanted.size == 1 and m.wanted.item():
        return f"The ratio is {m.axes.factor(m.got.item() / m.wanted.item())}."
    right = close(m.got, m.wanted, m.tolerance)
    for axis, size in enumerate(right.shape):
        good = np.moveaxis(right, axis, 0).reshape(size, -1).all(1)
        if good.any() and right.size // size >= 3:
            where = "right only" if good.sum() <= size / 2 else "wrong only"
            indices = np.flatnonzero(good if where == "right only" else ~good).tolist()
            listed = ", ".join(map(str, indices[:6])) + (", …" if len(indices) > 6 else "")
            return f"It is {where} at index {listed} of {m.axis(axis)}."
    if m.is_float and m.is_varied and magnitude(m.got - m.wanted) < 0.01 * magnitude(m.wanted):
        return "It is within 1% on average, which suggests a small constant or lost precision."
    return ""

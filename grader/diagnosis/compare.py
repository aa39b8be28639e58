"""Whether a recorded value equals the reference's."""

import numpy as np

from grader.recording.recording import Array, Value

_SCALE_OF_ZEROS = 1e-2


def magnitude(array: Array) -> float:
    """The root mean square of the finite entries."""
    finite = array[np.isfinite(array)].astype(np.float64)
    return float(np.sqrt(finite @ finite / finite.size)) if finite.size else 0.0


def close(got: Array, wanted: Array, tolerance: float, scale: float | None = None) -> Array:
    """Entry by entry. Integers and booleans must be exact; NaN equals nothing."""
    if wanted.dtype.kind != "f":
        return np.asarray(got == wanted)
    floor = tolerance * (scale or magnitude(wanted) or _SCALE_OF_ZEROS)
    with np.errstate(invalid="ignore"):  # as np.isclose, in a fraction of its time
        is_near = np.abs(got.astype(np.float64) - wanted) <= floor + tolerance * np.abs(wanted)
    return np.asarray(is_near & np.isfinite(wanted) | (got == wanted))


def same_kind(got: Value, expected: Value) -> bool:
    """Where a plain number or list is expected, a tensor with those numbers will do."""
    return got.kind == expected.kind or (
        expected.kind in ("number", "list") and got.array is not None
    )


def same_numbers(got: Value, expected: Value) -> bool:
    if got.array is None or expected.array is None:
        return got.array is expected.array and got.kind == expected.kind == "None"
    return got.array.shape == expected.array.shape and bool(
        (got.array == expected.array).all()
        or close(got.array, expected.array, expected.tolerance, expected.scale).all()
    )


def equal(got: Value, expected: Value) -> bool:
    return same_kind(got, expected) and same_numbers(got, expected)

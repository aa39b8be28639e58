"""Four numbers by which two tensors can be told to be alike, whatever the order of their axes.

The first is the root mean square. The next two, relative to it, depend only on which numbers there
are. The last also depends on where they lie. Broadcasting a tensor changes none of them.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from grader.recording.tracing.trace import Summary


def summarise(values: ArrayLike) -> Summary:
    x = _finite(np.asarray(values, np.float64))
    flat = x.ravel()
    if not flat.size or not (size := float(np.sqrt(flat @ flat / flat.size))):
        return [0.0] * 4
    if not np.isfinite(size):
        return []
    x = x / size
    numbers = [size, float(x.mean()), float(np.sin(2.3 * x + 0.7).mean())]
    shape = x.shape
    for axis in reversed(range(len(shape))):
        x = x @ _weights(shape[axis], shape[:axis].count(shape[axis]))
    return [*numbers, float(x)]


def _finite(x: NDArray[np.float64]) -> NDArray[np.float64]:
    """−∞, −1e9 and a dtype's lowest number are all ways to block a score, so they become one."""
    if not x.size or (x.min() > -1e4 and x.max() < np.inf):
        return x
    broken = np.isnan(x) | (x == np.inf)
    blocked = x <= -1e3 * np.max(x, where=~broken, initial=10.0)
    if x.size == 1 and np.isfinite(x).all():
        return x
    rest = np.where(blocked | broken, 0.0, x)
    if not (size := np.sqrt(np.square(rest).mean())):  # a mask that is added is a mask
        return blocked + 3.7 * broken
    return rest + size * (3.7 * broken - 2.5 * blocked)


@cache
def _weights(length: int, repeat: int) -> NDArray[np.float64]:
    """They sum to 1. Axes of one length get different ones, or a square would equal its mirror."""
    noise = np.sin(np.square(np.arange(length) + 1.3 + 0.37 * repeat) * 1.7 + length)
    return (noise - noise.mean()) * np.sqrt(2 / length) + 1 / length

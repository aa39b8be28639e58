"""Send a notebook's functions and classes to another process of the same Python.

`pickle` sends them by name, and the other process has no notebook to look the name up in.
cloudpickle sends their code, with the helpers, constants and imports that it refers to.
"""

import functools
import io
import linecache
import marshal
import pickle
import sys
from types import CodeType
from typing import Any

import cloudpickle

from grader.errors import LabError

_CACHED_FUNCTION = type(functools.cache(len))


def pack(value: object) -> bytes:
    """Bytes for `pickle.loads`."""
    try:
        _Packer(buffer := io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise LabError(
            f"Your code refers to something that can't be sent to another process: {error}."
        ) from None
    return buffer.getvalue()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Adds each cell's source, for tracebacks, and a notebook's `functools.cache` functions."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            source = sys.intern("".join(linecache.getlines(value.co_filename)))  # so sent once
            return _code_with_source, (marshal.dumps(value), source)
        if isinstance(value, _CACHED_FUNCTION) and value.__module__ == "__main__":
            return functools.cache, (value.__wrapped__,)
        return super().reducer_override(value)


def _code_with_source(packed: bytes, source: str) -> CodeType:
    name = (code := marshal.loads(packed)).co_filename
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return code

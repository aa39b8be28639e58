"""The two C functions through which Linux's sandboxing is reached."""

import ctypes
import os
from typing import Any

SET_PARENT_DEATH_SIGNAL, SET_SECCOMP, SET_NO_NEW_PRIVILEGES = 1, 22, 38


def syscall(*arguments: Any) -> int:
    return _call("syscall", arguments)


def prctl(*arguments: Any) -> int:
    return _call("prctl", (*arguments, 0, 0, 0, 0)[:5])  # the unused arguments must be zero


def _call(name: str, arguments: tuple[Any, ...]) -> int:
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result

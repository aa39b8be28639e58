"""Refuse every system call that arithmetic has no need of. Needs no privilege or namespace.

That leaves no sockets, new processes, signals to others, shared memory or changes of file mode.
"""

import ctypes
import errno
import os
import platform
import signal
import struct

from grader.workers.sandbox.libc import SET_NO_NEW_PRIVILEGES, SET_SECCOMP, prctl
from grader.workers.sandbox.system_calls import HARMLESS, SPECIAL

# For each machine: its column in the table of numbers, and the kernel's name for it.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_MODE_FILTER = 2
_CLONE_THREAD = 0x10000
_DESCRIPTOR_COMMANDS = (0, 1, 2, 3, 4, 1030)  # fcntl's for copying one, and for its flags

# Classic BPF, run on a record that holds the call's number, the machine and the arguments.
_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER, _MACHINE, _ARGUMENTS = 0, 4, 16
_Code = list[bytes]


def restrict() -> None:
    """Raises OSError if this machine or kernel can't."""
    if platform.machine() not in _MACHINES or struct.calcsize("P") != 8:
        raise OSError(errno.ENOSYS, f"no table of system calls for {platform.machine()}")
    column, machine = _MACHINES[platform.machine()]
    code = [_step(_LOAD, _MACHINE), _step(_IF_EQUAL, machine, 1, 0), _fail(), _step(_LOAD, _NUMBER)]
    rules: dict[str, _Code] = {name: [] for name in HARMLESS}
    for name, rule in (rules | _special_rules()).items():
        if (number := (HARMLESS.get(name) or SPECIAL[name])[column]) is not None:
            code += [_step(_IF_EQUAL, number, 0, len(rule) + 1), *rule, _step(_RETURN, 0x7FFF0000)]
    code.append(_fail())
    program = ctypes.create_string_buffer(b"".join(code))
    prctl(SET_NO_NEW_PRIVILEGES, 1)
    prctl(SET_SECCOMP, _MODE_FILTER, struct.pack("HP", len(code), ctypes.addressof(program)))


def _special_rules() -> dict[str, _Code]:
    truncating = os.O_TRUNC | os.O_ACCMODE
    return {
        # Before Linux 6.2, Landlock lets a file be emptied by opening it, but not for writing.
        "openat": _never(2, [os.O_TRUNC, truncating], mask=truncating),
        "fcntl": _only(1, _DESCRIPTOR_COMMANDS),
        "clone": _only(0, [_CLONE_THREAD], mask=_CLONE_THREAD),
        # A stopped process would look like one that a busy machine had held up.
        "kill": _only(0, [os.getpid()]) + _never(1, [signal.SIGSTOP]),
        "tgkill": _only(0, [os.getpid()]) + _never(2, [signal.SIGSTOP]),
        "prlimit64": _only(2, [0]) + _only(2, [0], high=True),  # reads a limit, sets none
        # Python and the C library know what to do instead after just these errors.
        "ioctl": [_fail(errno.ENOTTY)],
        "clone3": [_fail(errno.ENOSYS)],
    }


def _only(
    argument: int, values: tuple[int, ...] | list[int], mask: int = 2**32 - 1, high: bool = False
) -> _Code:
    tests = [_step(_IF_EQUAL, value, len(values) - i, 0) for i, value in enumerate(values)]
    return [_step(_LOAD, _ARGUMENTS + 8 * argument + 4 * high), _step(_AND, mask), *tests, _fail()]


def _never(argument: int, values: list[int], mask: int = 2**32 - 1) -> _Code:
    tests = [step for value in values for step in (_step(_IF_EQUAL, value, 0, 1), _fail())]
    return [_step(_LOAD, _ARGUMENTS + 8 * argument), _step(_AND, mask), *tests]


def _fail(error: int = errno.EPERM) -> bytes:
    return _step(_RETURN, 0x50000 | error)


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)

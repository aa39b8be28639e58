"""Limit which files this process can open. Needs Linux 5.13, and no privilege."""

import os
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress

from grader.workers.sandbox.libc import SET_NO_NEW_PRIVILEGES, prctl, syscall

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1

_WRITE_FILE, _READ_FILE, _READ_DIR = 1 << 1, 1 << 2, 1 << 3
_REMOVE_DIR, _REMOVE_FILE, _MAKE_DIR, _MAKE_FILE = 1 << 4, 1 << 5, 1 << 7, 1 << 8
_MOVE, _TRUNCATE = 1 << 13, 1 << 14
_OF_A_FILE = _READ_FILE | _WRITE_FILE | _TRUNCATE

LIST = _READ_DIR
READ = LIST | _READ_FILE
WRITE = READ | _OF_A_FILE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _MOVE


def restrict(grants: Iterable[tuple[str, int]]) -> None:
    """For good, deny all but these rights beneath these paths. Raises OSError if Linux can't."""
    version = syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)
    known = (1 << {1: 13, 2: 14}.get(version, 15)) - 1
    ruleset = syscall(_CREATE_RULESET, struct.pack("Q", known), 8, 0)
    try:
        for path, rights in grants:
            with suppress(FileNotFoundError, PermissionError):
                _grant(ruleset, path, rights & known)
        prctl(SET_NO_NEW_PRIVILEGES, 1)
        syscall(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _grant(ruleset: int, path: str, rights: int) -> None:
    target = os.open(path, os.O_PATH)
    try:
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            rights &= _OF_A_FILE
        syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
    finally:
        os.close(target)

"""What an answer may read: Python, its packages and the system's libraries, less the solutions."""

import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from pathlib import Path

import torch

from grader import content
from grader.workers.sandbox.landlock import LIST, READ

_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib")
_SYSTEM_FILES = ("/etc/ld.so.cache", "/dev/urandom", "/proc/cpuinfo", "/sys/devices/system/cpu")


def readable(private: Collection[Path | str]) -> list[tuple[str, int]]:
    """Paths and their rights. An installation inside a private folder stays readable."""
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    packages += [str(Path(torch.__file__).parent.parent), sysconfig.get_path("stdlib")]
    libraries = [*_LIBRARIES, f"{sys.prefix}/lib", f"{sys.base_prefix}/lib"]
    roots = {Path(p).resolve() for p in (*packages, *libraries, str(content.PACKAGE))}
    # Any Python under these roots may have a copy of the course of its own.
    copies = ("grader/_content", "python*/*-packages/grader/_content")
    hidden = {path for root in roots for pattern in copies for path in root.glob(pattern)}
    hidden |= {content.ROOT / "solutions", content.ROOT / "notebooks", *map(Path, private)}
    hidden = {path.resolve() for path in hidden}
    grants = {grant for root in roots for grant in _around(root, hidden)}
    return [*grants, *((path, READ) for path in (*_SYSTEM_FILES, str(content.DATA)))]


def _around(path: Path, hidden: set[Path]) -> Iterator[tuple[str, int]]:
    """Landlock can only allow, so a folder that holds a hidden one is allowed entry by entry."""
    if path in hidden or path.is_symlink():
        return
    if not (path.is_dir() and any(other.is_relative_to(path) for other in hidden)):
        yield str(path), READ
        return
    yield str(path), LIST  # `import` lists it
    for entry in path.iterdir():
        yield from _around(entry, hidden)

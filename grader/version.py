"""Tell whether two runs, or two machines, would grade alike."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.glob("[a-z]*/**/*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()


def full_version() -> str:
    """The version, with a digest of the code, since two clones of one version can differ."""
    return f"{version('attention-lab')} ({source_digest()[:7]})"


@cache
def engine_digest() -> str:
    return f"{source_digest()} torch {version('torch')}"

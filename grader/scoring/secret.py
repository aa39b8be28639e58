"""The secret from which graded inputs are drawn."""

import hmac
import secrets
from contextlib import suppress
from pathlib import Path

from grader.lessons.lesson import Lesson


def new_secret() -> str:
    return secrets.token_hex(32)


def lesson_seed(secret: str, lesson: Lesson, purpose: str = "") -> int:
    """One seed tells nothing about another lesson's, or another purpose's."""
    label = lesson.name + purpose
    return int.from_bytes(hmac.digest(secret.encode(), label.encode(), "sha256")[:8])


def personal_secret(folder: Path) -> str:
    """Kept in `folder`, so that a file scores the same every time. Fresh if it can't be kept."""
    path, secret = folder / "secret", new_secret()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not path.exists():
            path.write_text(secret, encoding="ascii")
        secret = path.read_text(encoding="ascii") or secret
    return secret

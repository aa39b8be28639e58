"""The secret from which graded inputs are drawn, and the key that is recorded for it."""

import hashlib
import hmac
import secrets
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from grader.checking.keys import RecordedKey
from grader.diagnosis.fingerprints import Fingerprint
from grader.errors import GraderFault, LabError
from grader.files import write_whole
from grader.lessons.lesson import Lesson
from grader.lessons.library import Library
from grader.reading.program import Program
from grader.recording.job import Job, RunJob
from grader.recording.recording import Recording, pack, unpack
from grader.version import engine_digest


class GradingKey(RecordedKey):
    """The key for a secret. Each part is recorded once, by whichever thread asks first."""

    def __init__(
        self, library: Library, lesson: Lesson, secret: str, run: RunJob, cache: Path | None = None
    ) -> None:
        """`cache` is a private folder in which recordings outlast this process."""
        super().__init__(library, lesson, lesson_seed(secret, lesson), self._recorded, strict=False)
        self._visible_seed = lesson_seed(secret, lesson, " visible")
        self._run_afresh = run
        self._cache = cache
        self._locks: dict[str, threading.RLock] = defaultdict(threading.RLock)

    def job(self, program: Program, test_parts: tuple[Program, ...]) -> Job:
        return replace(super().job(program, test_parts), visible_seed=self._visible_seed)

    def expected(self, name: str) -> Recording:
        with self._locks[f"{name} expected"]:
            try:
                return super().expected(name)
            except LabError as error:
                raise GraderFault(f"the reference could not be run. {error}") from None

    def fingerprints(self, name: str) -> list[Fingerprint]:
        with self._locks[name]:
            try:
                return super().fingerprints(name)
            except LabError as error:
                raise GraderFault(f"a known mistake could not be run. {error}") from None

    def _recorded(self, job: Job) -> Recording:
        if self._cache is None:
            return self._run_afresh(job)
        identity = repr((engine_digest(), job, [suite.read_bytes() for suite in job.suites]))
        path = self._cache / hashlib.sha256(identity.encode()).hexdigest()
        with suppress(OSError, ValueError):
            return unpack(path.read_bytes())[0]["answer"]
        recording = self._run_afresh(job)
        write_whole(path, pack({"answer": recording}))
        return recording


def lesson_seed(secret: str, lesson: Lesson, purpose: str = "") -> int:
    """The seed for a lesson's inputs. It tells nothing about another lesson's or purpose's."""
    label = lesson.name + purpose
    return int.from_bytes(hmac.digest(secret.encode(), label.encode(), "sha256")[:8])


def new_secret() -> str:
    return secrets.token_hex(32)


def personal_secret(folder: Path) -> str:
    """This user's secret, kept in `folder` so that a file scores the same every time."""
    path, secret = folder / "secret", new_secret()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not path.exists():
            write_whole(path, secret.encode(), alone=False)
        secret = path.read_text(encoding="ascii") or secret
    return secret

"""The folder through which one worker gets its parcels and returns their results."""

import json
import pickle
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from grader.scoring.parcel import End, Outcome, Parcel
from grader.scoring.sandbox.limits import MAX_FILE_MB

PARCEL, SUITES = "parcel", "suites"


@dataclass(frozen=True)
class Desk:
    """Files, not pipes, so that no student's work passes through a long-lived process."""

    folder: Path

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    @property
    def result(self) -> Path:
        return self.folder / "result"

    @property
    def steps(self) -> Path:
        """Grows by a byte as each step begins."""
        return self.folder / "steps"

    @property
    def gaps_file(self) -> Path:
        return self.folder / "gaps"

    def gaps(self) -> tuple[str, ...]:
        """What the sandbox could not forbid."""
        return tuple(json.loads(self.gaps_file.read_bytes() or b"[]"))

    def put(self, parcel: Parcel) -> None:
        self.scratch.mkdir(exist_ok=True)
        for name, content in parcel.files.items():
            (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / name).write_bytes(content)
        for path in (self.result, self.steps):
            path.write_bytes(b"")
        self.gaps_file.touch()
        # Pickles only ever travel towards student code.
        (self.folder / SUITES).write_bytes(pickle.dumps(dict(parcel.suites)))
        (self.folder / PARCEL).write_bytes(pickle.dumps(replace(parcel, suites={}, files={})))

    def suites(self) -> dict[str, bytes]:
        return pickle.loads((self.folder / SUITES).read_bytes())

    def parcel(self) -> Parcel:
        return pickle.loads((self.folder / PARCEL).read_bytes())

    def step(self, of: int) -> int:
        return min(self.steps.stat().st_size, of)

    def take(self, parcel: Parcel, end: End) -> Outcome:
        with self.result.open("rb") as file:
            result = file.read(MAX_FILE_MB * 2**20)
        return Outcome(end, self.step(parcel.steps), result, self.gaps())

    def clear(self) -> bool:
        """Whether the scratch folder could be emptied. Windows keeps a file that is still open."""
        with suppress(OSError):  # the folder itself stays: a confined process may use no other
            for path in self.scratch.iterdir():
                remove(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            return not any(self.scratch.iterdir())
        return False


def remove(folder: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists() and sys.platform != "win32":  # an answer made it too deep, or unreadable
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, str(folder)], stderr=subprocess.DEVNULL, check=False)

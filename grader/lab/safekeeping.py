"""Keep a training run's files beyond the life of a Colab machine, whose disk is wiped."""

import importlib
from pathlib import Path

from grader.errors import LabError
from grader.files import write_whole
from grader.host import google_drive, on_colab

DRIVE_FOLDER = "attention-lab"


def lasting_place(path: Path) -> Path:
    """Its twin in the student's Drive, if that is mounted. Otherwise `path` itself."""
    if (drive := google_drive()) is None or path.resolve().is_relative_to(drive.resolve()):
        return path
    try:
        (drive / DRIVE_FOLDER).mkdir(exist_ok=True)
    except OSError as error:
        print(f"Your Drive can't be written to ({error.strerror}).")
        return path
    return drive / DRIVE_FOLDER / path.name


def bring_back(lasting: Path, path: Path) -> None:
    """After a disconnect, the finished checkpoint is only in Drive."""
    if lasting.is_file() and not path.exists():
        _copy(lasting, path)
        print(f"Fetched {path.name} from the folder {DRIVE_FOLDER} in your Drive.")


def say_what_is_at_risk(path: Path, lasting: Path) -> None:
    if lasting != path:
        print("The run is saved to your Drive as it goes. After a disconnect, Run all resumes it.")
    elif _is_at_risk(path):
        print(
            "Drive is not in use, so a disconnect loses this run and its checkpoint. Your "
            "notebook is kept. To use Drive, tick `use_drive` in the set-up cell and run it."
        )


def hand_over(path: Path, lasting: Path) -> None:
    """Put a finished checkpoint where the student can reach it after the machine has gone."""
    if lasting != path:
        try:
            _copy(path, lasting)
        except LabError as error:
            print(error)
        else:
            print(f"{path.name} is also in your Drive, in the folder {DRIVE_FOLDER}.")
            return
    if _is_at_risk(path):
        print(f"A disconnect loses {path.name}, so download it now. It is in the Files pane too.")
        importlib.import_module("google.colab.files").download(str(path))


def _is_at_risk(path: Path) -> bool:
    drive = google_drive()
    return on_colab() and not (drive and path.resolve().is_relative_to(drive.resolve()))


def _copy(source: Path, target: Path) -> None:
    try:
        write_whole(target, source.read_bytes())
    except OSError as error:
        raise LabError(f"Cannot copy {source} to {target}: {error.strerror}.") from None

"""Two of the exchange's steps, made safe for a whole class."""

from pathlib import Path

from nbgrader.exchange.default import ExchangeCollect, ExchangeReleaseFeedback

from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.course.side_files import EXCHANGE_FILES


class Collect(ExchangeCollect):  # type: ignore[misc]
    """Collects from the exchange, but no submission with a link, which could reach solutions."""

    def init_src(self) -> None:
        super().init_src()
        for record in list(self.src_records):
            folder = Path(self.inbound_path, record["filename"])
            if any(path.is_symlink() for path in (folder, *folder.rglob("*"))):
                self.log.warning("%s holds a link, and was not collected.", folder)
                self.src_records.remove(record)


class ReleaseFeedback(ExchangeReleaseFeedback):  # type: ignore[misc]
    """Releases feedback, passing over students who did not use the exchange."""

    def copy_files(self) -> None:
        folders, excluded = self.coursedir, self.coursedir.student_id_exclude
        setup = Setup.from_nbgrader(self)
        stranded = []
        for student in setup.students(folders.assignment_id, folders.student_id or "*"):
            folder = setup.folder("feedback", folders.assignment_id, student)
            if folder.is_dir() and not all((folder / name).is_file() for name in EXCHANGE_FILES):
                self.log.warning("%s did not use the exchange. Send them %s.", student, folder)
                stranded.append(student)
        folders.student_id_exclude = ",".join([excluded, *stranded])
        try:
            super().copy_files()
        finally:
            folders.student_id_exclude = excluded

"""Supply an earlier lesson's exercise: the student's own if it passes, else the reference."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from grader.checking.keys import ShippedKey
from grader.errors import LabError
from grader.lessons.lesson import Lesson
from grader.lessons.library import Library
from grader.reading.answers import Answer, AnswerReader
from grader.reading.notebook import read_notebook
from grader.reading.program import Program
from grader.recording.job import RunJob

BUNDLE = "my_answers.py"


@dataclass(frozen=True)
class EarlierPart:
    program: Program | None
    origin: str  # a sentence for the student
    is_own: bool = False


class EarlierWork:
    def __init__(
        self,
        library: Library,
        folder: Path,
        run: RunJob,
        elsewhere: Callable[[Lesson], Iterable[Path]] = lambda lesson: (),
    ) -> None:
        """`folder` holds the notebook in use. The other lessons' folders are beside it.

        `elsewhere` gives more files that may hold a lesson's answers, which are tried last.
        """
        self._library = library
        self._folder = folder
        self._run = run
        self._elsewhere = elsewhere
        self._passes: dict[Program, bool] = {}

    def part(self, lesson: Lesson, name: str) -> EarlierPart:
        """The best version of the exercise `name`, which `lesson` teaches, and where it is from."""
        problem = f"no saved answer to it was found in {lesson.name}"
        for path in self.places(lesson):
            try:
                answer = self._saved_answer(path, lesson, name)
                if answer is None:
                    continue
                program = self._on_earlier_work(lesson, answer)
            except LabError as error:
                problem = str(error).rstrip(".")
                continue
            if self._passes_check(lesson, program):
                return EarlierPart(
                    program, f"Using your own `{name}`, from {path.name}.", is_own=True
                )
            problem = f"yours, in {path.name}, does not pass its check"
        if self._library.has_solutions(lesson):
            reference = self._library.reference(lesson, name)
            return EarlierPart(reference, f"Using the reference `{name}`: {problem}.")
        return EarlierPart(None, f"Finish `{name}` in {lesson.name} first, and save it: {problem}.")

    def saved_answer(self, lesson: Lesson, name: str) -> Answer | None:
        """The student's answer, whether or not it passes."""
        answers = (self._saved_answer(path, lesson, name) for path in self.places(lesson))
        return next(filter(None, answers), None)

    def places(self, lesson: Lesson) -> Iterator[Path]:
        """The files that may hold the student's answers to `lesson`, likeliest first."""
        folders = (self._folder.parent / lesson.name, self._folder / lesson.name, self._folder)
        paths = [*(folder / lesson.notebook_name for folder in folders), self._folder / BUNDLE]
        yield from (path for path in dict.fromkeys(paths) if path.is_file())
        yield from (path for path in self._elsewhere(lesson) if path not in paths)

    def _saved_answer(self, path: Path, lesson: Lesson, name: str) -> Answer | None:
        reader = _reader(path, path.stat().st_mtime_ns)
        answer = reader.answer(name, self._library.parts_before(lesson, name))
        return answer if answer and answer.finished else None

    def _on_earlier_work(self, lesson: Lesson, answer: Answer) -> Program:
        homes = self._library.parts_before(lesson, answer.name)
        programs = []
        for name in answer.needs:
            if (program := self.part(homes[name], name).program) is None:
                raise LabError(f"yours needs `{name}` from {homes[name].name}, which is not ready")
            programs.append(program)
        return Program(answer.name, answer.source, tuple(programs))

    def _passes_check(self, lesson: Lesson, program: Program) -> bool:
        if program not in self._passes:
            key = ShippedKey(lesson)
            homes = self._library.parts_before(lesson)
            names = lesson.exercises[program.name].test_parts
            test_parts = tuple(filter(None, (self.part(homes[n], n).program for n in names)))
            recording = self._run(key.job(program, test_parts))
            self._passes[program] = key.judge(program.name, recording).passed
        return self._passes[program]


@lru_cache(maxsize=32)
def _reader(path: Path, _saved_at: int) -> AnswerReader:
    return AnswerReader(read_notebook(path).cells)

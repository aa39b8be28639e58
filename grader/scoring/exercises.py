"""Grade one notebook's exercises in order, so that one mistake costs once."""

from collections.abc import Mapping
from dataclasses import replace

from grader.checking.earlier_work import EarlierWork
from grader.checking.examine import examine
from grader.checking.keys import Key
from grader.checking.quiz import mark_quiz, read_choices
from grader.diagnosis.verdict import Verdict, VerdictKind, not_started, waiting
from grader.errors import LabError
from grader.lessons.lesson import CHECKPOINT, CHECKPOINT_FILE, QUIZ, Exercise
from grader.lessons.library import Library, checkpoint_answer
from grader.reading.answers import Answer, AnswerReader
from grader.reading.notebook import Notebook
from grader.reading.program import Program
from grader.recording.job import Job, RunJob
from grader.recording.recording import Recording
from grader.scoring.submission import checkpoint_beside
from grader.workers.runner import Aborted


class _Unavailable(Exception):
    """A part that neither the student nor this installation can supply."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class ExerciseScorer:
    def __init__(
        self,
        notebook: Notebook,
        library: Library,
        key: Key,
        run: RunJob,
        checkpoint: bytes | None = None,
    ) -> None:
        """Without a `checkpoint`, the one beside the notebook counts."""
        self.verdicts: dict[str, Verdict] = {}
        self.notes: list[str] = []
        self.concerns: list[str] = []
        self._notebook = notebook
        self._checkpoint = checkpoint
        self._reader = AnswerReader(notebook.cells)
        self._library = library
        self._lesson = key.lesson
        self._key = key
        self._run = run
        self._earlier_work = EarlierWork(library, notebook.path.resolve().parent, run)
        self._passing: dict[str, Program] = {}

    def grade(self, points: Mapping[str, float] | None = None) -> None:
        """Fill in `verdicts`. `points` is by test cell. An exercise that it lacks is left out."""
        for exercise in self._lesson.exercises.values():
            if points is not None:
                if exercise.test_cell not in points:
                    continue
                exercise = replace(exercise, points=points[exercise.test_cell])
            try:
                verdict = self._verdict(exercise)
            except _Unavailable as unavailable:
                verdict = unavailable.verdict
            self.verdicts[exercise.name] = replace(verdict, exercise=exercise)

    def _verdict(self, exercise: Exercise) -> Verdict:
        name = exercise.name
        if name == CHECKPOINT:
            return self._trained_model(exercise)
        try:
            answer = self._answer(name)
        except LabError as error:
            return Verdict(exercise, VerdictKind.ERROR, explanation=str(error))
        if not (answer and answer.finished) and (problem := self._reader.syntax_error(name)):
            return Verdict(exercise, VerdictKind.ERROR, explanation=problem)
        if answer is None:
            return not_started(exercise, f"the notebook does not define `{name}`.")
        return self._quiz(exercise, answer) if name == QUIZ else self._code(exercise, answer)

    def _trained_model(self, exercise: Exercise) -> Verdict:
        path, content = self._notebook.path.with_name(CHECKPOINT_FILE), self._checkpoint
        if content is None and (content := checkpoint_beside(path)) is None:
            return not_started(exercise, f"there is no {CHECKPOINT_FILE} beside the notebook.")
        return self._test(
            exercise, Program(CHECKPOINT, checkpoint_answer(path).source, file=content)
        )

    def _quiz(self, exercise: Exercise, answer: Answer) -> Verdict:
        try:
            choices = read_choices(answer.source)
        except LabError as error:
            return Verdict(exercise, VerdictKind.ERROR, explanation=str(error))
        return mark_quiz(self._library, self._lesson, choices)

    def _code(self, exercise: Exercise, answer: Answer) -> Verdict:
        program = Program(answer.name, answer.source, self._parts(exercise, answer.needs))
        verdict = self._test(exercise, program)
        swapped = [n for n in answer.needs if n in self.verdicts and n not in self._passing]
        if not verdict.passed and answer.finished and (own := self._as_written(exercise)):
            # An answer may make up for its own faulty part, or rely on its own version of one.
            attempt = self._test(exercise, own)
            if _merit(attempt) > _merit(verdict):
                program, verdict, swapped = own, attempt, []
        if verdict.passed:
            self._passing[answer.name] = program
        self.notes += [f"`{answer.name}` was tested with the reference `{n}`." for n in swapped]
        return verdict

    def _test(self, exercise: Exercise, program: Program) -> Verdict:
        self._key.expected(exercise.name)  # first, so that broken tests are not the student's zero
        job = self._key.job(program, self._parts(exercise, tuple(exercise.test_parts)))
        try:
            return examine(self._key, job, self._run_noting_refusals)
        except Aborted as error:
            self.concerns.append(f"`{exercise.name}`: {error}")
            return Verdict(exercise, VerdictKind.ERROR, explanation=str(error))

    def _run_noting_refusals(self, job: Job) -> Recording:
        recording = self._run(job)
        if any(test.details.get("error") == "PermissionError" for test in recording.values()):
            self.concerns.append(
                f"`{job.exercise.name}` was refused a file, the network or another process."
            )
        return recording

    def _answer(self, name: str) -> Answer | None:
        return self._reader.answer(name, self._library.parts_before(self._lesson, name))

    def _parts(self, exercise: Exercise, names: tuple[str, ...]) -> tuple[Program, ...]:
        return tuple(self._part(exercise, name) for name in names)

    def _part(self, exercise: Exercise, name: str) -> Program:
        """A version of an earlier exercise that is known to work."""
        home = self._library.parts_before(self._lesson, exercise.name)[name]
        if name in self._passing:
            return self._passing[name]
        if self._library.has_solutions(home):
            return self._library.reference(home, name)
        if home.name == self._lesson.name:
            raise _Unavailable(waiting(exercise, name))
        part = self._earlier_work.part(home, name)
        if part.program is None:
            raise _Unavailable(Verdict(exercise, VerdictKind.WAITING, explanation=part.origin))
        return part.program

    def _as_written(self, exercise: Exercise) -> Program | None:
        """The answer on the notebook's own failed or untested parts, if it uses any."""
        parts = self._library.parts_before(self._lesson, exercise.name)
        try:
            own = {n for n in parts if (found := self._reader.answer(n)) and found.finished}
            answer = self._reader.answer(exercise.name, parts.keys() - (own - {*self._passing}))
        except LabError:
            return None
        if answer is None or answer == self._answer(exercise.name):
            return None
        return Program(answer.name, answer.source, self._parts(exercise, answer.needs))


def _merit(verdict: Verdict) -> tuple[float, bool]:
    return verdict.credit, verdict.kind is not VerdictKind.ERROR

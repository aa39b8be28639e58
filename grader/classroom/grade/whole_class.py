"""Grade a whole class: on a lesson in many threads, and on anything else in nbgrader's loop."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from itertools import islice

from nbgrader.converters import Autograde, GenerateFeedback, NbGraderException

from grader.classroom.course.nbgrader_setup import Setup
from grader.classroom.grade.assignment import Assignment
from grader.classroom.grade.result_store import ResultStore, SummaryRow
from grader.classroom.grade.submission_grader import GradedSubmission, SubmissionGrader
from grader.classroom.grade.summary import Summary
from grader.errors import GraderFault
from grader.lessons.lesson import Lesson
from grader.workers.runner import Runner


def is_one_notebook(lesson: Lesson) -> bool:
    """Whether we can grade it: with added notebooks, nbgrader's own loop has to."""
    return [path.name for path in lesson.folder.glob("*.ipynb")] == [lesson.notebook_name]


def grade_class(
    setup: Setup,
    lesson: Lesson,
    students: Sequence[str],
    runner: Runner,
    jobs: int,
    *,
    force: bool = False,
    enrol: bool = True,
    on_each: Callable[[], object] = lambda: None,
) -> Summary:
    """Grade these students and store the results. Without `force`, only what has changed runs."""
    summary = Summary(lesson.name)
    with setup.lock(), setup.gradebook() as gradebook, ExitStack() as stack:
        threads = ThreadPoolExecutor(jobs)
        # Without waiting, so that Ctrl-C reaches the runner, which ends the jobs.
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        assignment = Assignment.load(setup, gradebook, lesson)
        grader = SubmissionGrader(setup, assignment, runner)
        store = ResultStore(setup, gradebook, lesson)
        # First our own answers: broken tests or a refused sandbox stop the run with nothing stored.
        trials: list[Callable[[], None]] = [runner.probe, grader.try_instructor_tests]
        trials += [partial(grader.try_reference, name) for name in grader.tested]
        try:
            list(threads.map(lambda trial: trial(), trials))
        except GraderFault as error:
            raise GraderFault(f"Nobody was graded: {error}") from None
        strangers = set() if enrol else {each for each in students if not store.book.knows(each)}
        for student in sorted(strangers):
            summary.rows.append(SummaryRow(student, "not graded: not in the gradebook.", [], []))
        grade = partial(grader.grade, force=force)
        waiting = (student for student in students if student not in strangers)
        for graded in _as_finished(threads, grade, waiting, at_once=2 * jobs):
            try:  # only this thread stores
                summary.rows.append(store.store(graded))
            except OSError as error:
                raise GraderFault(
                    f"Cannot store a result ({error}). Mend that, and rerun."
                ) from None
            on_each()
        summary.warnings += filter(None, [runner.warning])
        if assignment.lags_behind_source:
            summary.warnings.append(
                "The points in source/ are not those that were released, which are the ones used. "
                f"To change them: attnlab release {lesson.name}"
            )
    return summary


def grade_with_nbgrader(setup: Setup, name: str, students: str = "*") -> bool:
    """Grade everyone again, since nbgrader can't tell half a result. Returns whether all were."""
    log = logging.getLogger("attnlab")
    logging.basicConfig(format="%(message)s")
    all_graded = True
    with setup.lock():
        with setup.gradebook() as gradebook:
            is_known = name in [assignment.name for assignment in gradebook.assignments]
        if not (is_known and setup.folder("release", name).is_dir()):
            setup.generate(name)
        for converter in (Autograde, GenerateFeedback):
            folders = setup.converter_folders(name, students)
            try:
                converter(coursedir=folders, config=setup.config, force=True, log=log).start()
            except NbGraderException:
                all_graded = False
    return all_graded


def _as_finished(
    threads: Executor,
    grade: Callable[[str], GradedSubmission],
    waiting: Iterator[str],
    at_once: int,
) -> Iterator[GradedSubmission]:
    """Holds only a few notebooks at a time, however large the class."""
    running = {threads.submit(grade, student) for student in islice(waiting, at_once)}
    while running:
        done, running = wait(running, return_when=FIRST_COMPLETED)
        running |= {threads.submit(grade, student) for student in islice(waiting, len(done))}
        yield from (future.result() for future in done)

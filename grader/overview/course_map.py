"""The course map with a student's progress, for the start page and for a terminal."""

from dataclasses import dataclass
from pathlib import Path

from grader.lessons.library import installed
from grader.overview.progress import LessonProgress, progress_by_lesson
from grader.recording.job import owned_by_someone_new
from grader.scoring.scorer import Scorer
from grader.workers.runner import Runner

_PARTS = {"01": "Part I: the 2017 Transformer", "10": "Part II: today's models"}


@dataclass(frozen=True, repr=False)
class CourseMap:
    lessons: list[LessonProgress]

    def __repr__(self) -> str:
        lines = [f"{s.lesson.name:<20} {_bar(s):<8} {_state(s)}" for s in self.lessons]
        return "\n".join([*lines, "", self._next(link=False)])

    def _repr_markdown_(self) -> str:
        lines = [f"**{self._next(link=True)}**"]
        for index, each in enumerate(self.lessons):
            if (part := _PARTS.get(each.lesson.name[:2])) or not index:
                lines += ["", f"### {part or 'Lessons'}", "", "| Lesson | You write | Progress |"]
                lines.append("|:--|:--|:--|")
            names = [f"`{n}`{' ✓' * (n in each.passed)}" for n in each.lesson.code_names]
            count = each.remark or f"{len(each.passed)} of {len(each.lesson.exercises)}"
            lines.append(f"| {_link(each)} | {', '.join(names)} | {_bar(each)}<br>{count} |")
        return "\n".join(lines)

    def _next(self, link: bool) -> str:
        for each in self.lessons:
            if each.is_here and each.left:
                return f"Next: {_link(each) if link else each.lesson.name}"
        return "Every lesson that you have is finished."


def progress(folder: Path = Path()) -> CourseMap:
    """Run the visible tests on the lessons saved in `folder`."""
    with Runner() as runner:
        scorer = Scorer(installed(), owned_by_someone_new(runner.run), None)
        return CourseMap(progress_by_lesson(installed(), folder, scorer))


def _link(each: LessonProgress) -> str:
    lesson = each.lesson
    return (
        f"[{lesson.title}]({lesson.name}/{lesson.notebook_name})" if each.is_here else lesson.title
    )


def _bar(each: LessonProgress) -> str:
    return "".join("●" if name in each.passed else "○" for name in each.lesson.exercises)


def _state(each: LessonProgress) -> str:
    return each.remark or (f"to do: {', '.join(each.left)}" if each.left else "finished")

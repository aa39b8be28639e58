"""Say how a notebook departs from the lesson's, in the ways that would have cost marks."""

from collections import Counter
from collections.abc import Iterator, Sequence

from grader.lessons.lesson import Lesson
from grader.reading.notebook import Cell


def repairs(cells: Sequence[Cell], original: Sequence[Cell], lesson: Lesson) -> Iterator[str]:
    wanted = {cell.grade_id: cell for cell in original if cell.grade_id}
    found = [cell for cell in cells if cell.grade_id in wanted]
    if not found:
        yield "The notebook had lost its metadata, so its answers were found by their names."
        return
    counts = Counter(cell.grade_id for cell in found)
    tests = {exercise.test_cell for exercise in lesson.exercises.values()}
    faults = {
        "Duplicated cells (the last finished one counts)": [
            c for c in found if counts[c.grade_id] > 1
        ],
        "Cells with an unknown grade_id (read as ordinary ones)": [
            c for c in cells if c.grade_id and c.grade_id not in wanted
        ],
        "Missing cells, restored": [c for c in wanted.values() if not counts[c.grade_id]],
        "Cells of a changed type, restored": [
            c for c in found if c.kind != wanted[c.grade_id or ""].kind
        ],
        "Edited test cells, restored": [
            c
            for c in found
            if c.grade_id in tests and c.source.strip() != wanted[c.grade_id].source.strip()
        ],
        "Cells with changed metadata, restored": [c for c in found if c.tampered],
    }
    for fault, culprits in faults.items():
        if names := list(dict.fromkeys(str(cell.grade_id)[:40] for cell in culprits)):
            yield f"{fault}: {', '.join(names[:12])}."
    if list(counts) != [name for name in wanted if counts[name]]:
        yield "The cells were out of order."

import json

import nbformat

from grader.overview.course_map import CourseMap
from grader.overview.progress import progress_by_lesson
from grader.overview.start_page import write_start_page
from grader.scoring.scorer import Scorer
from grader.student.workspace import copy_lessons
from notebook_edits import solved


def shown(folder):
    page = nbformat.read(folder / "start.ipynb", 4)
    nbformat.validate(page)
    return page.cells[1].outputs[0].data["text/markdown"]


def test_progress_and_the_start_page(library, runner, tmp_path):
    copy_lessons(library, tmp_path)
    solved().save(tmp_path / "01_attention")
    solved("2").write("merge_heads", "def merge_heads(x): return x").save(
        tmp_path / "02_multi_head"
    )
    (tmp_path / "03_positions" / "03_positions.ipynb").write_text("{")
    write_start_page(library, tmp_path)
    assert "<br>started" in shown(tmp_path)

    lines = repr(
        CourseMap(progress_by_lesson(library, tmp_path, Scorer(library, runner.run, None)))
    )
    first, second, third, fourth, *_, last = lines.splitlines()
    assert first.split() == ["01_attention", "●●●●●", "finished"]
    assert second.endswith("●○●●     to do: merge_heads")
    assert "cut short" in third
    assert (fourth[-11:], last) == ("not started", "Next: 02_multi_head")

    write_start_page(library, tmp_path)  # from what the last run found, running nothing
    assert "`split_heads` ✓, `merge_heads`, " in shown(tmp_path)
    assert "**Next: [Lesson 2: Multi-head attention](02_multi_head/02_multi" in shown(tmp_path)


def test_a_start_page_with_notes_in_it_is_kept(library, tmp_path):
    write_start_page(library, tmp_path)
    page = json.loads((tmp_path / "start.ipynb").read_bytes())
    page["cells"][1]["source"] = "# my notes"
    (tmp_path / "start.ipynb").write_text(json.dumps(page))
    write_start_page(library, tmp_path)
    assert json.loads((tmp_path / "start.ipynb").read_bytes()) == page

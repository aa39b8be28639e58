import runpy

import pytest
import torch

from grader.checking.earlier_work import BUNDLE, EarlierWork
from grader.errors import LabError
from grader.recording.suites import run_job
from grader.student.bundle import saved_answers, write_bundle
from grader.student.workspace import copy_lessons
from notebook_edits import Draft


def signed_draft():
    return Draft().replace("attention", "Scaled dot-product attention.", "Mine.")


def bundle(library, folder, path):
    write_bundle(saved_answers(library, EarlierWork(library, folder, run_job))[0], path)


def test_the_students_own_saved_answer_is_used(open_lesson, tmp_path, capsys):
    signed_draft().save(tmp_path / "01_attention")
    assert open_lesson("2").run("earlier('attention')").__doc__.startswith("Mine.")
    assert "Using your own `attention`" in capsys.readouterr().out


def test_a_failing_answer_gives_way_to_the_reference(open_lesson, tmp_path, capsys):
    signed_draft().replace("attention", "@ v", "@ k").save(tmp_path / "01_attention")
    assert open_lesson("2").run("earlier('attention')").__doc__.startswith("Scaled")
    assert "does not pass its check" in capsys.readouterr().out


def test_without_solutions_it_names_the_exercise_to_finish(open_lesson, capsys):
    kernel, worked = open_lesson("2", solutions=False), Draft("2")
    source = "\n".join(worked.cell(name)["source"] for name in worked.lesson.code_names)
    result = kernel.run(f"attention = earlier('attention')\n{source}\ncheck(MultiHeadAttention)")
    assert "Finish `attention` in 01_attention first" in result.diagnosis
    assert not kernel.run("ready(attention)")
    assert "waits for earlier work" in capsys.readouterr().out


@pytest.mark.parametrize("broken", ["attention", "softmax"])
def test_a_syntax_error_in_the_saved_answer_is_named(open_lesson, tmp_path, capsys, broken):
    Draft().replace(broken, "return ", "return (").save(tmp_path / "01_attention")
    open_lesson("2", solutions=False).run("earlier('attention')")
    assert f"defines `{broken}` has a syntax error ('(' was never" in capsys.readouterr().out


def test_a_later_experiment_reaches_neither_earlier_nor_a_bundle(library, open_lesson, tmp_path):
    draft = signed_draft().append("def attention(q, k, v): return q, k")
    draft.replace("softmax", "return ", "display(x); return ").save(tmp_path / "01_attention")
    assert open_lesson("2").run("earlier('attention')").__doc__.startswith("Mine.")
    bundle(library, tmp_path, tmp_path / BUNDLE)
    bundled = runpy.run_path(str(tmp_path / BUNDLE))
    assert bundled["attention"].__doc__.startswith("Mine.")
    assert bundled["softmax"](torch.zeros(1)) == 1


def test_earlier_gives_nothing_from_this_lesson(open_lesson):
    with pytest.raises(LabError, match="not an exercise of a lesson before"):
        open_lesson("1").run("earlier('softmax')")


def test_a_bundle_stands_in_for_the_notebooks(library, open_lesson, tmp_path):
    signed_draft().save(tmp_path / "laptop" / "01_attention")
    kernel = open_lesson("8", solutions=False)
    bundle(library, tmp_path / "laptop", tmp_path / "08_training" / BUNDLE)
    assert kernel.run("earlier('attention')").__doc__.startswith("Mine.")


def test_a_bundle_is_importable_though_helpers_share_a_name(library, reference, tmp_path):
    draft = Draft().replace(
        "softmax", "def softmax", "from operator import sub\nK = 0\ndef softmax"
    )
    draft.replace("softmax", "return exp /", "return sub(exp, K) /")
    draft.replace("attention_scores", "def attention_scores", "K = -1\ndef attention_scores")
    draft.replace("attention_scores", "q.shape[-1]", "q.shape[K]").save(tmp_path / "01_attention")
    bundle(library, tmp_path, tmp_path / BUNDLE)
    x = torch.arange(6.0).view(2, 3)
    bundled = runpy.run_path(str(tmp_path / BUNDLE))["attention"]
    torch.testing.assert_close(bundled(x, x, x), reference("attention")(x, x, x))
    work = EarlierWork(library, tmp_path, run_job)
    (tmp_path / "01_attention" / "01_attention.ipynb").unlink()
    assert work.part(library.lesson("1"), "attention_scores").is_own


def test_a_bundle_of_the_whole_course_is_importable(library, tmp_path):
    bundle(library, library.solutions, tmp_path / BUNDLE)
    answers = runpy.run_path(str(tmp_path / BUNDLE))
    assert answers.keys() >= {n for lesson in library.lessons.values() for n in lesson.code_names}
    source, target = answers["make_batch"](2, 3, 16)
    assert answers["Transformer"](21, 8, 2, 16, 1, 8)(source, target).shape == (2, 5, 21)


def test_only_an_unedited_bundle_is_replaced(library, tmp_path):
    Draft().save(tmp_path / "01_attention")
    path = tmp_path / BUNDLE
    bundle(library, tmp_path, path)
    bundle(library, tmp_path, path)
    path.write_text(edited := path.read_text() + "# mine\n")
    with pytest.raises(LabError, match="not an unedited bundle"):
        bundle(library, tmp_path, path)
    assert path.read_text() == edited


def test_copying_the_lessons_replaces_no_file(library, tmp_path):
    copy_lessons(library, tmp_path)
    notebook = tmp_path / "01_attention" / "01_attention.ipynb"
    notebook.write_text("my work")
    (tmp_path / "02_multi_head" / "test_visible.py").unlink()
    assert copy_lessons(library, tmp_path) == ["02_multi_head"]
    assert notebook.read_text() == "my work"

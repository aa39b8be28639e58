"""Lesson 1 in a real IPython shell, with the real `check`."""

import pytest

from grader.scoring.scorer import Scorer
from grader.student import session
from ipython_shell import ipython_shell
from notebook_edits import solved


@pytest.fixture
def run_all(tmp_path, monkeypatch):
    """Runs every cell but the demonstrations, as Validate does, and gives each check's result."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(session, "_session", None)

    def run(draft):
        with ipython_shell() as shell:
            cells = [cell for cell in draft.cells if cell["cell_type"] == "code"]
            results = {
                cell["id"]: shell.run_cell(cell["source"]).result
                for cell in cells
                if not cell["source"].startswith("if ready(")
            }
        return {name: results[each.test_cell] for name, each in draft.lesson.exercises.items()}

    return run


def corrected_in_later_cells():
    draft = solved().replace("softmax", "(x - x.amax(dim=dim, keepdim=True))", "shift(x, dim)")
    draft.replace("softmax", "def softmax", "def shift(x, dim): return x * 0\ndef softmax")
    draft.insert("softmax", "def shift(x, d):\n    display(d)\n    return x - x.amax(d, True)")
    draft.replace("attention_scores", " / math.sqrt(d_k)", "").insert(
        "attention_scores",
        "old = attention_scores\ndef attention_scores(q, k): return old(q, k) / q.shape[-1] ** .5",
    )
    right = draft.cell("attention")["source"].replace("def attention", "def attention_v2")
    draft.replace("attention", "@ v", "@ k")
    draft.insert("attention", f"%%time\n{right}\nattention = attention_v2")
    draft.replace("SelfAttention", "self.w_v(x))", "x)").insert(
        "SelfAttention",
        "def forward(self, x): return attention(self.w_q(x), self.w_k(x), self.w_v(x))\n"
        "SelfAttention.forward = forward",
    )
    return draft.replace("quiz", '2: "a"', '2: "b"').insert("quiz", 'quiz[2] = "a"'), []


def with_experiments_at_the_end():
    draft = solved().append("def softmax(x, dim=-1): return x").append("quiz = {1: 'a'}")
    draft.append("SelfAttention.forward = lambda self, x: attention(x, x, x)")
    return draft, ["softmax", "SelfAttention", "quiz"]


@pytest.fixture(scope="module")
def scorer(library, runner):
    return Scorer(library, runner.run, "a secret")


@pytest.mark.slow
@pytest.mark.parametrize("habit", [corrected_in_later_cells, with_experiments_at_the_end])
def test_what_check_passed_gets_full_marks(habit, run_all, scorer, tmp_path):
    draft, ambiguous = habit()
    assert all(run_all(draft).values())
    score = scorer.score(draft.save(tmp_path))
    assert score.points == 12
    assert score.notes == [
        f"`{name}` means one thing at its check and another at the end of the notebook. "
        "The one at its check counts, as the other does no better."
        for name in ambiguous
    ]

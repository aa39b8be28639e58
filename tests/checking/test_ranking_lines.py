"""Where the first wrong value is not the fault, what other answers got wrong decides."""

import pytest

from grader.checking.keys import USUAL_FAULTS, ShippedKey
from grader.checking.labelled_answers import read_labelled_answers
from grader.diagnosis.lines.pointer import Pointer, Reason
from grader.diagnosis.lines.ranking import WEIGHTS, rank
from grader.diagnosis.lines.usual_faults import UsualFaults, WrongExample
from grader.diagnosis.lines.words import outline_of, words_in
from grader.errors import LabError
from grader.recording.tracing.trace import Trace, TracedCall

# In each, the faulty line ends in `#!`. Right answers have its value too, or it has none.
FAULTY = {
    "a counter": (
        "KVCache",
        """
        class KVCache:
            def __init__(self):
                self.keys = self.values = None
                self.length = 0
            def append(self, k, v):
                if self.keys is not None:
                    k, v = torch.cat([self.keys, k], -2), torch.cat([self.values, v], -2)
                self.keys, self.values = k, v
                self.length += 1  #!
                return k, v
        """,
    ),
    "an axis in the wrong place": (
        "repeat_kv",
        """
        def repeat_kv(x, n_repeats):
            rows, groups, tokens, width = x.shape
            copies = x[:, None].expand(rows, n_repeats, groups, tokens, width)  #!
            return copies.reshape(rows, groups * n_repeats, tokens, width)
        """,
    ),
}
TRACE = Trace(calls=[TracedCall("f(x)", lines_run=[0, 1, 2])])
NO_CLUES = dict.fromkeys(WEIGHTS, 0.0)
LIKE_A_FAULT = NO_CLUES | {name: 1.0 for name in WEIGHTS if name.startswith("like")}


@pytest.mark.parametrize(("name", "source"), FAULTY.values(), ids=FAULTY)
def test_a_line_like_known_faults_comes_first_and_is_called_a_guess(checked, name, source):
    verdict = checked(name, source)
    assert verdict.lines[0].endswith("#!")
    assert "best guess" in verdict.listing.explanation


def test_the_traces_line_stays_in_sight():
    ranked = rank(Pointer(Reason.FIRST_WRONG, 0, [2]), {1: LIKE_A_FAULT, 2: NO_CLUES}, TRACE)
    assert (ranked.reason, ranked.lines) == (Reason.GUESS, [1, 2])


def test_the_line_that_raised_stays_first():
    ranked = rank(Pointer(Reason.RAISES, 0, [2]), {1: LIKE_A_FAULT, 2: NO_CLUES}, TRACE)
    assert (ranked.reason, ranked.lines) == (Reason.RAISES, [2, 1])


def test_where_no_line_stands_out_none_is_guessed():
    assert rank(None, dict.fromkeys(range(2), NO_CLUES), TRACE) is None
    assert rank(None, {0: NO_CLUES, 1: LIKE_A_FAULT}, TRACE).lines == [1]


def test_a_line_that_hardly_stands_out_is_not_offered_as_evidence():
    ranked = rank(Pointer(Reason.BRANCH, 0, [2]), dict.fromkeys(range(3), NO_CLUES), TRACE)
    assert (ranked.reason, ranked.lines[0]) == (Reason.UNSURE, 2)
    assert rank(Pointer(Reason.BRANCH, 0, [2]), dict.fromkeys(range(4), NO_CLUES), TRACE) is None


def test_among_many_equal_lines_only_what_was_seen_to_happen_is_pointed_at():
    clues = dict.fromkeys(range(12), NO_CLUES)
    assert rank(Pointer(Reason.BRANCH, 0, [2]), clues, TRACE) is None
    assert rank(Pointer(Reason.RAISES, 0, [2]), clues, TRACE).lines == [2]


def test_a_refusal_that_the_exercise_asks_for_is_not_where_it_stops(checked):
    early = "        self.length = end  #!\n        if end > self.capacity:"
    verdict = checked("FixedCache", {"        if end > self.capacity:": early})
    assert not verdict.passed
    assert not verdict.lines[0].startswith("raise")


def test_a_word_weighs_by_how_often_its_line_was_the_faulty_one():
    example = WrongExample("test", "told", ["a = x.roll(1)", "b = x.sum()"], words_in("x.roll(1)"))
    weights = UsualFaults.gather([example] * 3, []).by_test["test"]
    (roll,), (x,), (total,) = map(words_in, ("roll", "x", "sum"))
    assert weights[roll] > weights[x] > weights.get(total, 0) == 0


def test_an_outline_ignores_names_and_nothing_else():
    assert outline_of("a = q @ k.mT  # scores") == outline_of("return queries@keys.mT")
    assert outline_of("a = q @ k.mT") != outline_of("a = q @ k.T")


def test_what_ships_holds_no_word_of_any_answer(library):
    shipped = ShippedKey(library.lesson("1")).learned(USUAL_FAULTS, "attention_scores")
    assert shipped["faults"]["overall"]
    assert not any(word in str(shipped) for word in ("transpose", "sqrt", "einsum"))


def test_a_file_without_usual_faults_still_gives_the_traces_line(checked, monkeypatch):
    monkeypatch.setattr(ShippedKey, "usual_faults", lambda *_: None)
    assert checked(*FAULTY["an axis in the wrong place"]).lines[0].startswith("return copies")


@pytest.mark.parametrize("text", ["[[answer]]\nid = 'a'\n", "[[answer]\n"])
def test_a_faulty_file_of_labelled_answers_is_named(tmp_path, text):
    (path := tmp_path / "labelled_answers.toml").write_text(text)
    with pytest.raises(LabError, match=r"labelled_answers\.toml"):
        read_labelled_answers(path)

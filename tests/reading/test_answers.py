import pytest

from grader.reading.answers import AnswerReader
from grader.reading.notebook import Cell
from grader.reading.program import Program

STUB = "def f():\n    '''Contract.'''\n    # YOUR CODE HERE\n    raise NotImplementedError()"


def read(*sources, parts=()):
    cells = [source if isinstance(source, Cell) else Cell(source) for source in sources]
    return AnswerReader(cells).answer("f", parts)


CASES = {
    "the last definition": ["def f(): return 0", "def f(): return 1"],
    "a later stub": ["def f(): return 1", STUB],
    "a stub's line left after the return": [STUB, "def f():\n return 1\n raise NotImplementedError"],
    "a later rebinding": ["def f(): return 1", "f = f()", "f = 3"],
    "a later syntax error": ["def f(): return 1", "def f(: return 0"],
    "a lambda over the stub": [STUB, "f = lambda: 1"],
    "a constant corrected later": ["A = 0", "def f(): return A", "A = 1"],
    "a helper made afterwards": ["def f(): return g()", "def g(): return 2", "def g(): return 1"],
    "a helper below, in the same cell": ["def g(): return 0", "def f(): return g()\ndef g(): return 1"],
    "a default made afterwards": ["def f(a=A): return a", "A = 1"],
    "two versions of a constant": ["A = 2", "B = A * 3", "A = 5", "def f(): return B - A"],
    "a table filled in place": ["T = [0]\nfor i in [0]:\n T[i] += 1", "def f(): return T[0]"],
    "a list appended to": ["L = []\nL.append(1)", "def f(): return sum(L)"],
    "an increment": ["A = 0", "A += 1", "def f(): return A"],
    "a choice": ["if 2 > 1:\n A = 1\nelse:\n A = 0", "def f(): return A"],
    "a local that shares a global's name": ["x = 1 / 0", "def f(x=1): return [x for x in [x]][0]"],
    "a comprehension that borrows the name": ["A = 1", "B = [A for A in [0]]", "def f(): return A"],
    "a decorator": ["from functools import cache", "@cache\ndef f(): return 1"],
    "a star import": ["from operator import *", "def f(): return sub(3, 2)"],
    "an unused import that is missing": ["import colorsys, not_installed", "def f(): return int(colorsys.ONE_THIRD * 3)"],
    "an annotation that is missing": ["from not_installed import Int", "def f() -> Int: return 1"],
    "no imports at all": ["def f(): return F.relu(torch.ones(1)).item() * math.cos(0)"],
    "magics": ["!pip install x\n%matplotlib inline\nfiles = !ls\nf?\nA = 1", "%%time\ndef f(): return A"],
    "a magic in a body": ["def f():\n    %time a = 1\n    return a"],
    "a remainder that looks like a magic": ["def f():\n return (3\n % 2)\n!ls"],
    "another language": ["def f(): return 1", "%%writefile x.py\ndef f(): return 0"],
    "an indented cell": ["   def f():\n       return 1"],
    "scratch work": ["input()\nwhile True: pass", "def f(): return 1\nprint(f(1 / 0))\nexit()"],
    "a patch of torch": ["import torch\ntorch.ones = None", "def f(): return torch.ones(1).item()"],
    "a demonstration": ["A = 1", "if ready(g):\n A = 2", "def f(): return A"],
    "an answer turned into Markdown": [Cell("def f(): return 1", "markdown", "f")],
    "code quoted in Markdown": ["def f(): return 1", Cell("def f(): return 0", "markdown")],
    "a global as it was at a call": ["A = 1\ndef g(): return A", "B = g()\nA = 2", "def f(): return g() - B"],
    "a built-in replaced after a call": ["def g(): return abs(3)\nB = g()", "def abs(x): return 4", "def f(): return g() - B"],
    "a rebinding that failed": ["def g(): return 1\nf = g", "f = mistyped"],
    "a change above the first binding": ["T[0] = 5", "def f(t=T): return t[0]", "T = [1]"],
    "a method that changes its object": ["class C:\n def set(self): self.a = 1\nc = C()", "def f(): return c.a", "c.set()"],
    "a try-out of the answer that fills its cache": ["C = {}\ndef f(n=1):\n C[n] = n\n return len(C)", "check(f)", "f(2)"],
    "a check in the answer's block": ["if True:\n def f(): return 1\n check(f)"],
    "many magics": ["!ls \\\n -l\n" * 300 + "def f(): return 1"],
    "a magic with a lone quote": ["!echo it's (\ndef f(): return len('''\\n!''') - 1"],
    "a timed assignment": ["A = %time 1", "def f(): return A"],
    "pasted prompts": [">>> def f():\n...     return 1"],
    "a star import that is missing": ["from not_installed import *", "def f(): return abs(1)"],
    "deep nesting elsewhere": ["x = " + "(" * 5000 + ")" * 5000, "def f(): return 1"],
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_the_answer_is_found_with_what_it_needs(case):
    assert Program("f", read(*CASES[case]).source).load()() == 1


def test_earlier_exercises_are_listed_and_left_out():
    answer = read("def g(): return 0", "def h(): return g()", "def f(): return h()", parts=["g"])
    assert answer.needs == ("g",)
    assert Program("f", answer.source, (Program("g", "def g(): return 1"),)).load()() == 1


def test_an_attribute_is_no_use_of_an_exercise():
    assert read("def f(x): return x.g()", parts=["g"]).needs == ()


def test_a_stub_is_unfinished():
    assert not read(STUB).finished
    assert read("x = 1") is None


def test_a_syntax_error_is_placed():
    problem = AnswerReader([Cell("def f():\n    return 1 +")]).syntax_error("f")
    assert "line 2: `return 1 +`" in problem


def test_a_long_chain_of_constants_is_followed():
    answer = read("a = 0\n" + "a = a + 1\n" * 2000, "def f(): return a")
    assert Program("f", answer.source).load()() == 2000

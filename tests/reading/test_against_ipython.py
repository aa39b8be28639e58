"""Whatever a notebook does to a name, the reader's program behaves as the name does in IPython."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grader.reading.answers import AnswerReader, Place
from grader.reading.notebook import Cell
from grader.reading.program import Program
from ipython_shell import ipython_shell

# `f` may use `C`, `g`, `h` and the values; `C` may use `g`; `g` may use `h`. So nothing recurses.
OPENING = [
    "import functools\nfrom contextlib import nullcontext\nA = 1; B = 2\nT = {0: 3}\nL = [4]",
    "def h(x): return x + A\ndef g(x): return h(x) * B",
    "class Base:\n    k = 5\n    def m(self, x): return g(x) + self.k\nclass C(Base):\n    pass",
    "def f(x):\n    return C().m(x) + T[0] + sum(L)",
]
# N becomes a number of the cell's own.
DEFINE = [
    "def f(x): return g(x) + N",
    "def f(x, a=A, t=T): return C().m(x) * a + t[0] + N",
    "def f(x):\n    display(x)\n    return [h(i) + abs(B) for i in L][-1] + x + N",
    "def f(x):\n    get_ipython().run_line_magic('pwd', '')\n    return C().m(x) + sum(L) + N",
    "f = lambda x: h(x) - T[0] + N",
    "def g(x): return h(x) + sum(L) * N",
    "def h(x): return x * N + B",
    "def h(x):\n    A = N\n    return x + A + abs(T[0])",
    "class C(Base):\n    k = A + N",
    "class C:\n    k = N\n    def m(self, x): return h(x) + self.k",
    "class C(C):\n    def m(self, x): return super().m(x) + N",
]
REBIND = [
    "def fN(x): return C().m(x) - A * N\nf = fN",
    "def gN(x): return h(x) + N\ng, A = gN, N",
    "oldN = f\ndef f(x): return oldN(x) + N",
    "oldN = h\ndef h(x): return oldN(x) * 2 + B",
    "def moreN(x, k): return g(x) + k\nf = functools.partial(moreN, k=A)",
    "def wrapN(fn):\n    @functools.wraps(fn)\n    def inner(x): return fn(x) + B\n"
    "    return inner\nf = wrapN(f)",
    "def twice(fn): return lambda x: fn(x) * 2\n@twice\ndef g(x): return h(x) + N",
    "from operator import neg as h",
    "from operator import *\ndef h(x): return add(x, N)",
    "def abs(x): return N",
    "abs = None\ndel abs",
    "tN = h\ndel h\nh = tN\ndel tN",
]
PATCH = [
    "def m(self, x): return g(x) - self.k + N\nC.m = m",
    "Base.k = N",
    "setattr(C, 'k', N)",
    "cls = C\ncls.k = N",
    "for cls in (Base, C):\n    cls.k = N",
    "def add_to(c):\n    return lambda fn: setattr(c, fn.__name__, fn)\n"
    "@add_to(C)\ndef m(self, x): return x + N",
    "def patch(): C.k = N\npatch()",
    "oldN = C.m\nC.m = lambda self, x: oldN(self, x) + A",
]
CORRECT = [
    *("A = N", "B = A + N", "A += N", "A, B = B, A", "B = h(N) % 7", "A: int = N", "(A := N)"),
    *("T[0] = N", "T = {0: N}", "T.update({0: N})", "U = T\nU[0] = N", "T |= {0: B}"),
    *("L.append(N)", "L = [A, N]", "L += [N]", "M = [N]\nL = M\nM.append(1)", "A = f(1) % 7"),
    "for A in range(N): pass",
    "A = N\nT[0] = h(1) % 7\nA = 1",
    "def hN(): return B\nB = N\nL.append(hN())\nB = 2",
    "if A % 2:\n    B = N",
    "try:\n    import not_installed as B\nexcept ImportError:\n    B = N",
    "def set_a(a):\n    global A\n    A = a\ndef configure(): set_a(N)\nconfigure()",
    "def put(table): table[0] = N\nput(T)",
]
UNNEEDED = ["unneeded = f(N)", "print('unneeded', g(N), A)", "x = k = i = 'unneeded'"]
SURROUNDINGS = [
    *["{}"] * 6,
    *("%%time\n{}", "%pwd\n{}\n%pwd", "if True:\n{indented}", "if False:\n{indented}"),
    *("with nullcontext():\n{indented}", "try:\n{indented}\nexcept KeyError:\n    pass"),
]

steps = st.one_of(*map(st.sampled_from, [DEFINE, REBIND, PATCH, CORRECT, CORRECT]))
cells = st.tuples(steps, st.sampled_from(SURROUNDINGS)) | st.tuples(
    st.sampled_from([*UNNEEDED, "check(f)"]), st.just("{}")
)


@pytest.fixture(scope="module")
def shell():
    with ipython_shell() as shell:
        yield shell


def written(number, step, surroundings):
    code = step.replace("None", "@@").replace("N", str(number)).replace("@@", "None")
    return surroundings.format(code, indented=textwrap.indent(code, "    "))


def behaviour(f):
    return [f(x) for x in (0, 3)]


def live(shell, sources):
    """How `f` behaves at the end, and at each check."""
    before, checked = dict(shell.user_ns), []
    shell.user_ns["check"] = lambda f: checked.append(behaviour(f))
    try:
        for source in sources:
            shell.run_cell(source).raise_error()
        return behaviour(shell.user_ns["f"]), checked
    finally:
        shell.user_ns.clear()
        shell.user_ns.update(before)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(drawn=st.lists(cells, min_size=4, max_size=14))
def test_the_program_behaves_as_the_live_object(shell, drawn):
    sources = [*OPENING, *(written(number, *cell) for number, cell in enumerate(drawn, 10))]
    at_the_end, at_checks = live(shell, sources)
    meanings = AnswerReader([Cell(source) for source in sources]).meanings("f")
    meanings = [answer for answer in meanings if answer.place is not Place.DEFINITION]
    read = [behaviour(Program("f", answer.source).load()) for answer in meanings]
    assert read[0] == at_the_end
    assert all(checked in read for checked in at_checks[:1] + at_checks[-1:])
    assert not any("unneeded" in answer.source for answer in meanings)

"""What a piece of code does with global names: which it reads, binds and changes, and when."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum, auto
from typing import Any

_ADDING_METHODS = {"add", "append", "extend", "insert", "update"}
_CHANGING_METHODS = {
    *("clear", "discard", "pop", "popitem", "remove", "reverse", "setdefault", "sort"),
    *("register", "eval", "load_state_dict"),
}


class Use(IntEnum):
    """A way to use a name. "Later" is when a function that the code defines is called."""

    READS = auto()
    READS_LATER = auto()
    ANNOTATES = auto()
    BINDS = auto()  # perhaps, as in one branch of an `if`
    REPLACES = auto()  # binds for certain
    CHANGES = auto()  # in place, as in `table[0] = 1` or `table.append(1)`
    CHANGES_BY_CALL = auto()  # as in `setattr(model, ...)` or `table.pop()`
    CHANGES_LATER = auto()
    CALLS = auto()
    SHARES = auto()  # gives its object another name, as in `cls = Model`
    DECLARES = auto()  # `global` or `nonlocal`
    PASSES = auto()  # as "function argument"
    CALLS_METHOD = auto()  # as "owner method"
    DEFINES_CHANGER = auto()  # a function or method that changes an argument, `self` included


def uses_of_names(statement: ast.stmt) -> dict[Use, frozenset[str]]:
    scope = _Scope()
    scope.uses[Use.REPLACES] = scope.follow([statement])
    return {use: frozenset(names) for use, names in scope.uses.items() if names}


class _Scope:
    """A module, a class, a function or a comprehension. It reads in the order of running."""

    def __init__(self) -> None:
        self.uses: defaultdict[Use, set[str]] = defaultdict(set)
        self._certain: list[set[str]] = []  # names bound so far, for each open block
        self._pending: list[Any] = []

    def follow(self, block: Sequence[ast.AST]) -> set[str]:
        """Read a block. Returns the names that it binds for certain."""
        self._certain.append(certain := set())
        for node in block:
            if isinstance(node, ast.If):
                self._scan([node.test])
                certain |= self.follow(node.body) & self.follow(node.orelse)
            elif isinstance(node, ast.For | ast.AsyncFor):
                self.uses[Use.SHARES].update(_shared(node.iter))
                self.follow([node.iter, node.target, *node.body])
                self.follow(node.orelse)
            elif isinstance(node, ast.While):
                self.follow([node.test, *node.body])
                self.follow(node.orelse)
            elif isinstance(node, ast.With | ast.AsyncWith):
                certain |= self._scan(node.items)
                self.follow(node.body)  # `suppress` may end it early
            elif isinstance(node, ast.Try | ast.TryStar):
                ways = [self.follow([*node.body, *node.orelse])]
                ways += [self.follow(_handling(handler)) for handler in node.handlers]
                certain |= set.intersection(*ways) | self.follow(node.finalbody)
            elif isinstance(node, ast.Match):
                self._scan([node.subject, *node.cases])
            else:
                certain |= self._scan([node])
        return self._certain.pop()

    def _scan(self, nodes: Iterable[ast.AST]) -> set[str]:
        """Read nodes in no order, and return what they bind. A long sum is deep: no recursion."""
        reads, binds = set[str](), set[str]()
        pending = self._pending = list(nodes)
        while pending:
            node = pending.pop()
            if (kind := type(node)) is ast.Name:
                (reads if type(node.ctx) is ast.Load else binds).add(node.id)
                if type(node.ctx) is ast.Del:
                    reads.add(node.id)
            elif reader := _READERS.get(kind):
                reader(self, node)
            elif kind is not ast.Constant and node is not None:
                pending += ast.iter_child_nodes(node)
        for certain in self._certain:
            reads = reads - certain
        if reads:
            self.uses[Use.READS] |= reads
        if binds:
            self.uses[Use.BINDS] |= binds
        return binds

    def _bind(self, name: str | None) -> None:
        if name:
            self._pending.append(ast.Name(name, ast.Store()))

    def _note(self, use: Use, expression: ast.expr) -> None:
        if name := root_name(expression):
            self.uses[use].add(name)

    def _take(self, inner: "_Scope", local: set[str], is_later: bool) -> None:
        """Take over what an inner scope does with names that are not its own."""
        for use, names in inner.uses.items():
            if use is Use.READS and not is_later:
                self._pending += [ast.Name(name, ast.Load()) for name in names - local]
            elif use in (Use.READS, Use.READS_LATER):
                self.uses[Use.READS_LATER] |= names - local
            elif use is Use.CHANGES_LATER or (use in _CHANGES and is_later):
                self.uses[Use.CHANGES_LATER] |= names - local
            elif use in _ALWAYS_TAKEN or (use in _TAKEN_IF_RUN and not is_later):
                self.uses[use] |= names

    def function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        taken = node.args
        every = [*taken.posonlyargs, *taken.args, *taken.kwonlyargs, taken.vararg, taken.kwarg]
        parameters = {each.arg: each.annotation for each in every if each}
        self._pending += [*taken.defaults, *taken.kw_defaults]
        inner = _Scope()
        binds = inner._scan([node.body] if isinstance(node, ast.Lambda) else node.body)
        if rebound := binds & inner.uses[Use.DECLARES]:
            inner.uses[Use.CHANGES] |= rebound
            inner.uses[Use.READS] |= rebound
        self._take(inner, (binds - rebound) | parameters.keys(), is_later=True)
        if not isinstance(node, ast.Lambda):
            self._define(node)
            self._annotate([*parameters.values(), node.returns])
            if any(parameters.keys() & inner.uses[use] for use in (*_CHANGES, Use.CHANGES_LATER)):
                self.uses[Use.DEFINES_CHANGER].add(node.name)

    def class_(self, node: ast.ClassDef) -> None:
        inner = _Scope()
        inner.follow(node.body)
        self._take(inner, set(), is_later=False)
        self._pending += [*node.bases, *node.keywords]
        self._define(node)

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        self._bind(node.name)
        self._pending += node.decorator_list
        for decorator in node.decorator_list:
            self._note(Use.CALLS, decorator)
            if isinstance(decorator, ast.Attribute | ast.Call):
                self._call_of_method(getattr(decorator, "func", decorator))

    def _annotate(self, annotations: Iterable[ast.expr | None]) -> None:
        for annotation in filter(None, annotations):
            names = (part.id for part in ast.walk(annotation) if isinstance(part, ast.Name))
            self.uses[Use.ANNOTATES].update(names)

    def comprehension(self, node: Any) -> None:
        first, *others = loops = node.generators
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        inner = _Scope()
        local = inner._scan(loop.target for loop in loops)
        for name in inner._scan([*results, *first.ifs, *others]) - local:  # by `:=`
            self._bind(name)
        self._take(inner, local, is_later=False)
        self._pending.append(first.iter)

    def call(self, node: ast.Call) -> None:
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        self._pending += [node.func, *arguments]
        callee = root_name(node.func) or ""
        self.uses[Use.CALLS].add(callee)
        self._call_of_method(node.func)
        for argument in arguments:
            if name := root_name(argument, through_calls=False):
                self.uses[Use.PASSES].add(f"{callee} {name}")
        called = node.func.attr if isinstance(node.func, ast.Attribute) else callee
        is_torchs_in_place = called.endswith("_") and callee in ("torch", "nn", "init")
        if node.args and (called in ("setattr", "delattr") or is_torchs_in_place):
            self._note(Use.CHANGES_BY_CALL, node.args[0])

    def _call_of_method(self, function: ast.expr) -> None:
        if isinstance(function, ast.Attribute) and (owner := root_name(function, False)):
            self.uses[Use.CALLS_METHOD].add(f"{owner} {function.attr}")
            if function.attr in _ADDING_METHODS or function.attr.endswith("_"):
                self.uses[Use.CHANGES].add(owner)
            elif function.attr in _CHANGING_METHODS:
                self.uses[Use.CHANGES_BY_CALL].add(owner)

    def member(self, node: ast.Attribute | ast.Subscript) -> None:
        if type(node.ctx) is not ast.Load:
            self._note(Use.CHANGES, node)
        self._pending += [node.value, getattr(node, "slice", None)]

    def assignment(self, node: ast.Assign | ast.AnnAssign) -> None:
        if isinstance(node, ast.AnnAssign):
            self._annotate([node.annotation])
        if node.value:
            self._pending += node.targets if isinstance(node, ast.Assign) else [node.target]
            self._pending.append(node.value)
            if shared := set(_shared(node.value)):
                self.uses[Use.SHARES] |= shared

    def update(self, node: ast.AugAssign) -> None:
        self._pending += [node.target, node.value]
        self._note(Use.CHANGES, node.target)
        if isinstance(node.target, ast.Name):
            self._pending.append(ast.Name(node.target.id, ast.Load()))

    def declaration(self, node: ast.Global | ast.Nonlocal) -> None:
        self.uses[Use.DECLARES].update(node.names)

    def imported(self, node: ast.alias) -> None:
        self._bind(node.asname or node.name.partition(".")[0])

    def capture(self, node: Any) -> None:
        self._bind(node.rest if isinstance(node, ast.MatchMapping) else node.name)
        self._pending += ast.iter_child_nodes(node)


_CHANGES = {Use.CHANGES, Use.CHANGES_BY_CALL}
_ALWAYS_TAKEN = {Use.ANNOTATES, Use.DEFINES_CHANGER}
_TAKEN_IF_RUN = {*_CHANGES, Use.CALLS, Use.PASSES, Use.CALLS_METHOD}
_READERS: dict[type, Callable[[_Scope, Any], None]] = {
    **dict.fromkeys([ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda], _Scope.function),
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.DictComp], _Scope.comprehension),
    **dict.fromkeys([ast.Attribute, ast.Subscript], _Scope.member),
    **dict.fromkeys([ast.Assign, ast.AnnAssign], _Scope.assignment),
    **dict.fromkeys([ast.Global, ast.Nonlocal], _Scope.declaration),
    **dict.fromkeys([ast.MatchAs, ast.MatchStar, ast.MatchMapping], _Scope.capture),
    ast.GeneratorExp: _Scope.comprehension,
    ast.ExceptHandler: _Scope.capture,
    ast.ClassDef: _Scope.class_,
    ast.Call: _Scope.call,
    ast.AugAssign: _Scope.update,
    ast.alias: _Scope.imported,
}


def root_name(expression: ast.expr, through_calls: bool = True) -> str | None:
    """The `a` of `a.b[0]`, or of `a().b`."""
    while True:
        if isinstance(expression, ast.Attribute | ast.Subscript):
            expression = expression.value
        elif through_calls and isinstance(expression, ast.Call):
            expression = expression.func
        else:
            return expression.id if isinstance(expression, ast.Name) else None


def _shared(value: ast.expr) -> Iterator[str]:
    """The names whose objects, or parts of them, `value` gives as they are."""
    if isinstance(value, ast.Tuple | ast.List | ast.Dict):
        for item in value.values if isinstance(value, ast.Dict) else value.elts:
            yield from _shared(item)
    elif isinstance(value, ast.IfExp):
        yield from (*_shared(value.body), *_shared(value.orelse))
    elif name := root_name(value, through_calls=False):
        yield name


def _handling(handler: ast.ExceptHandler) -> list[ast.AST]:
    caught = ast.Name(handler.name, ast.Store()) if handler.name else None
    return [*filter(None, [handler.type, caught]), *handler.body]

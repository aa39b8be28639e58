"""All that we use of torch's private APIs. If one moves, only what needs it says "can't tell"."""

import importlib
import pkgutil
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import timedelta
from functools import cache
from types import ModuleType
from typing import Any

_COMPILER = "torch._dynamo"


class CannotTell(UserWarning):
    """A probe's third result, beside "holds" and "fails". It costs a student nothing."""


def watch_operations(watcher: Callable[..., Any]) -> AbstractContextManager[Any]:
    """Inside it, `watcher(operation, args, kwargs)` runs in place of each of torch's kernels."""
    if (base := _find("torch.utils._python_dispatch:TorchDispatchMode")) is None:
        warnings.warn("Can't tell: this torch doesn't show its operations.", CannotTell, 2)
        return nullcontext()
    members = {
        "__torch_dispatch__": lambda _, func, types, args=(), kwargs=None: watcher(
            func, args, kwargs or {}
        ),
        # Or the first use spends seconds on importing torch's compiler.
        "_should_skip_dynamo": classmethod(lambda _: False),
    }
    return type("Watching", (base,), members)()


def is_inside_vmap(tensor: Any) -> bool:
    if (is_wrapped := _find("torch._C._functorch:is_functorch_wrapped_tensor")) is None:
        raise CannotTell
    return bool(is_wrapped(tensor))


def gloo_options(address: str, seconds: float) -> Any:
    """For a process group that listens on `address` alone. None if this torch has no way."""
    with suppress(AttributeError, TypeError):
        gloo = _find("torch.distributed:ProcessGroupGloo")
        options = gloo._Options()
        options._devices = [gloo.create_device(hostname=address)]
        options._timeout = timedelta(seconds=seconds)
        return options
    return None


def put_off_loading_the_compiler() -> None:
    """Optimisers import it, which takes as long as torch itself, only to switch it off.

    They get a stand-in that can do just that. Any other use of it loads the real one.
    """

    def load_for(name: str) -> Any:
        if sys.modules.get(_COMPILER) is stand_in:
            del sys.modules[_COMPILER]
        return getattr(importlib.import_module(_COMPILER), name)

    stand_in = ModuleType(_COMPILER)
    switches = {
        "disable": lambda fn=None, *_, **__: fn or (lambda f: f),
        "graph_break": lambda: None,
    }
    vars(stand_in).update(switches, __getattr__=load_for)
    sys.modules.setdefault(_COMPILER, stand_in)


@cache
def _find(name: str) -> Any:
    module, _, attribute = name.partition(":")
    with suppress(ImportError, AttributeError):
        return getattr(pkgutil.resolve_name(module), attribute)
    return None

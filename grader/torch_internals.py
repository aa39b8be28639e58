"""All that we use of torch's private APIs. If one moves, only what needs it says "can't tell"."""

import pkgutil
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import timedelta
from functools import cache
from typing import Any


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


@cache
def _find(name: str) -> Any:
    module, _, attribute = name.partition(":")
    with suppress(ImportError, AttributeError):
        return getattr(pkgutil.resolve_name(module), attribute)
    return None

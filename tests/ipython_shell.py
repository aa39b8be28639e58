"""A real IPython shell in the tests' own process."""

import builtins
import sys
from contextlib import contextmanager

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@contextmanager
def ipython_shell():
    """Afterwards, `__main__` and the built-ins are as they were."""
    main, built_in, path = sys.modules["__main__"], set(vars(builtins)), list(sys.path)
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.showtraceback = shell.showsyntaxerror = lambda *_, **__: None
    for name in vars(builtins).keys() - built_in:  # so that only the shell's own cells see them
        shell.user_ns[name] = vars(builtins).pop(name)
    try:
        yield shell
    finally:
        InteractiveShell.clear_instance()
        sys.modules["__main__"], sys.path[:] = main, path

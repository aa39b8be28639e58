"""An answer together with the earlier parts that it runs on."""

import __future__

import linecache
from dataclasses import dataclass
from typing import Any

from grader.reading.given_names import IPYTHON_NAMES, PRELUDE

# Tracebacks point into the answer under test, never into a part that it was given.
PART_FILENAME = "<part "


@dataclass(frozen=True)
class Program:
    name: str
    source: str
    parts: tuple["Program", ...] = ()
    file: bytes | None = None  # a checkpoint, for a process that can't read it where it lies

    def load(self, as_part: bool = False) -> Any:
        """Run the source in a fresh namespace and return what it calls `name`."""
        namespace: dict[str, Any] = {"__name__": "__main__", **IPYTHON_NAMES}
        exec(PRELUDE, namespace)
        namespace |= {part.name: part.load(as_part=True) for part in self.parts}
        filename = f"{PART_FILENAME if as_part else '<answer '}{self.name}>"
        lines = [f"{line}\n" for line in self.source.split("\n")]
        linecache.cache[filename] = (0, None, lines, filename)  # TorchScript reads it too
        flags = __future__.annotations.compiler_flag
        exec(compile(self.source, filename, "exec", flags), namespace)
        del namespace["__name__"]  # or torch.compile seeks these globals in the real __main__
        return namespace[self.name]

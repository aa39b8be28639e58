from typing import Any

Tracer = Any

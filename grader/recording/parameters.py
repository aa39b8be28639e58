"""Describe a module's parameters, the ones that PyTorch can't see included."""

from collections.abc import Iterator

from torch import Tensor, nn

from grader.recording.recording import FROZEN, SHARED, UNREGISTERED


def describe_parameters(module: nn.Module) -> dict[str, str]:
    """For each name: its shape, or why an optimiser would not train it on its own."""
    layout: dict[str, str] = {}
    first_names: dict[int, str] = {}
    for name, parameter in module.named_parameters(remove_duplicate=False):
        first = first_names.setdefault(id(parameter), name)
        if not parameter.requires_grad:
            layout[name] = FROZEN
        else:
            layout[name] = str(tuple(parameter.shape)) if first == name else SHARED + first
    return layout | dict.fromkeys(_plain_attributes(module), UNREGISTERED)


def _plain_attributes(module: nn.Module) -> Iterator[str]:
    for prefix, child in module.named_modules():
        dot = f"{prefix}." if prefix else ""
        yield from (dot + name for name, _ in child.named_buffers(recurse=False))
        for name, value in vars(child).items():
            if name.startswith("_"):
                continue
            items = list(value.values()) if isinstance(value, dict) else value
            items = items if isinstance(items, list | tuple) else [items]
            if any(isinstance(i, Tensor | nn.Module) for i in items):
                yield dot + name

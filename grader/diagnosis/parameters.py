"""Say how a module's parameters depart from the exercise's."""

FROZEN = "frozen"
UNREGISTERED = "unregistered"
SHARED = "shared with "


def layout_fault(got: dict[str, str], expected: dict[str, str]) -> str | None:
    wanted, found = _trained(expected), _trained(got)
    missing = [name for name in wanted if name not in found]
    # A second name for a parameter, such as a list of the four projections, adds nothing to train.
    extra = [name for name in found if name not in wanted and not found[name].startswith(SHARED)]
    for name in missing:
        if fault := _untrained(name, got):
            return fault
    if missing and extra:
        return (
            f"The exercise asks for {_some(missing)}, which your module lacks; it has "
            f"{_some(extra)} instead. The tests set weights by name, so use the exercise's names "
            "and kinds of layer."
        )
    if missing:
        only_biases = all(name.endswith("bias") for name in missing)
        advice = (
            "The exercise's text says which layers have a bias."
            if only_biases
            else "Everything that is learned must be made in `__init__` and stored on `self`."
        )
        return f"Your module has no parameter {_some(missing)}. {advice}"
    if extra:
        return (
            f"Your module would train {_some(extra)}, which the exercise does not list. "
            "Only what should be learned belongs among the parameters."
        )
    return _wrong_parameter(found, wanted)


def _wrong_parameter(found: dict[str, str], wanted: dict[str, str]) -> str | None:
    for name, shape in wanted.items():
        if found[name] == shape:
            continue
        if found[name].startswith(SHARED):
            return (
                f"`{name}` and `{found[name].removeprefix(SHARED)}` are one and the same "
                "parameter: a single object is used in two places that each need their own."
            )
        if shape.startswith(SHARED):
            return f"`{name}` should be the very same parameter as `{shape.removeprefix(SHARED)}`."
        return f"Your parameter `{name}` has shape {found[name]}, and should have {shape}."
    return None


def _untrained(name: str, layout: dict[str, str]) -> str | None:
    if layout.get(name) == FROZEN:
        return f"`{name}` has `requires_grad=False`, so it would never be learned."
    for owner, state in layout.items():
        if state == UNREGISTERED and f"{name}.".startswith(f"{owner}."):
            kind = "a plain tensor" if owner == name else "a plain Python container or tensor"
            return (
                f"`{owner}` is {kind}, so it is not registered as a parameter: `.parameters()` "
                "leaves it out, and an optimiser would never train it."
            )
    return None


def _trained(layout: dict[str, str]) -> dict[str, str]:
    return {name: state for name, state in layout.items() if state not in (FROZEN, UNREGISTERED)}


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return ", ".join(f"`{name}`" for name in names[:4]) + more

"""Find how a module's parameters depart from the exercise's."""

from functools import partial

from grader.diagnosis.finding import Basis, Finding, found
from grader.recording.recording import FROZEN, SHARED, UNREGISTERED

_fault = partial(found, Basis.CONTRACT)


def parameter_fault(got: dict[str, str], expected: dict[str, str]) -> Finding | None:
    wanted, trained = _trained(expected), _trained(got)
    missing = [name for name in wanted if name not in trained]
    # A second name for a parameter, such as a list of the four projections, adds nothing to train.
    extra = [n for n in trained if n not in wanted and not trained[n].startswith(SHARED)]
    for name in missing:
        if fault := _untrained(name, got):
            return fault
    if missing and extra:
        return _fault("other parameters", missing=missing, extra=extra)
    if missing:
        only_biases = all(name.endswith("bias") for name in missing)
        return _fault("missing bias" if only_biases else "missing parameter", missing=missing)
    if extra:
        return _fault("extra parameter", extra=extra)
    for name in (name for name in wanted if trained[name] != wanted[name]):
        for state, kind in ((trained[name], "shared parameter"), (wanted[name], "not shared")):
            if state.startswith(SHARED):
                return _fault(kind, name=name, other=state.removeprefix(SHARED))
        return _fault("parameter's shape", name=name, got=trained[name], wanted=wanted[name])
    return None


def _untrained(name: str, parameters: dict[str, str]) -> Finding | None:
    if parameters.get(name) == FROZEN:
        return _fault("frozen", name=name)
    for owner, state in parameters.items():
        if state == UNREGISTERED and f"{name}.".startswith(f"{owner}."):
            return _fault("plain tensor" if owner == name else "plain container", name=owner)
    return None


def _trained(parameters: dict[str, str]) -> dict[str, str]:
    return {n: state for n, state in parameters.items() if state not in (FROZEN, UNREGISTERED)}

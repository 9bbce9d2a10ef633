"""Makes a failing program smaller for as long as it fails in the same way."""

from dataclasses import replace

from programs.draft import is_admissible
from programs.program import Tensor, names_in
from programs.verdict import RAISED, judge

MAX_TRIALS = 40


def reduced(program, verdict):
    """The smallest program found, and its verdict."""
    symptom, tried = _symptoms(verdict)[0], set()
    while len(tried) < MAX_TRIALS:
        untried = (pair for pair in _simplifications(program) if pair[0] not in tried and pair[1] != program)
        change, candidate = next(((c, p) for c, p in untried if is_admissible(p)), (None, None))
        if candidate is None:
            break
        tried.add(change)
        if symptom in _symptoms(smaller := judge(candidate)):
            program, verdict = candidate, smaller
    return program, verdict


def _symptoms(verdict):
    return [fault[:40] if name == RAISED else name.split()[0] for name, fault in verdict.faults.items()]


def _simplifications(program):
    """Pairs of a change's name and its result, those that make later trials cheapest first."""
    yield "backward", _without_backward(program)
    for call in program.calls:
        yield ("only", repr(call)), replace(program, calls=(call,))
    for setting in ("saved", "checkpoint"):
        yield setting, replace(program, **{setting: None})
    yield "inference mode", replace(program, inference_mode=False)
    yield "tangents", replace(program, tangents=program.tangents and "contiguous")
    yield "layouts", _with_tensors(program, program.calls[0], strides=None, offset=0, negative=False)
    for name in [*filter(None, map(_assigned, program.lines))]:
        yield ("output", name), _pruned(replace(program, outputs=(name,)))
    for position, line in reversed(list(enumerate(program.lines))):
        name, before, after = _assigned(line), program.lines[:position], program.lines[position + 1 :]
        known = {*program.calls[0], *map(_assigned, before)}
        operand = next((operand for operand in names_in(line) if operand in known), None)
        if not name:
            yield line, _pruned(replace(program, lines=before + after))
        elif operand:
            yield name, _pruned(replace(program, lines=(*before, f"{name} = {operand}", *after)))
    for name in program.calls[0]:
        yield ("planted", name), _with_tensors(program, [name], planted=())
        yield ("layout", name), _with_tensors(program, [name], strides=None, offset=0, negative=False)


def _without_backward(program):
    forward = replace(program, tangents=None, saved=None, checkpoint=None)
    return _with_tensors(forward, program.calls[0], grad=False)


def _with_tensors(program, names, **changes):
    def changed(name, x):
        return replace(x, **changes) if name in names and isinstance(x, Tensor) else x

    return replace(program, calls=tuple({name: changed(name, x) for name, x in call.items()} for call in program.calls))


def _assigned(line):
    name, equals, _ = line.partition(" = ")
    return name if equals and name.isidentifier() else None


def _pruned(program):
    """Without the lines and arguments that no output or update needs."""
    needed, lines = set(program.outputs), []
    for line in reversed(program.lines):
        if _assigned(line) in (None, *needed):
            needed.update(names_in(line))
            lines.insert(0, line)
    calls = tuple({name: x for name, x in call.items() if name in needed} for call in program.calls)
    return replace(program, lines=tuple(lines), calls=calls)

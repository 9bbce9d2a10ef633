"""Runs one op from `.jir` text through the command line, for ops that tracing would take apart or never meet alone."""

import re

from oracle import TOLERANCES, errors
from safetensors.torch import load_file, save_file

from jumar import _native


def write_graph(folder, inputs, call, results="%y"):
    """A graph of `call`, which refers to `inputs` by name. `_` in `results` skips one."""
    lines = [f"%{name} = input : {str(x.dtype).removeprefix('torch.')}{list(x.shape)}" for name, x in inputs.items()]
    lines += [f"{results} = aten.{call}", f"output {results.replace(', _', '')}"]
    path = folder / "graph.jir"
    path.write_text("\n".join(["jir 1", *lines]))
    return str(path)


def check_one_op(folder, inputs, call, results, expected, soc, interface=None):
    """Holds the results to `expected`, within the tolerance of the first input's dtype."""
    graph, given, taken = write_graph(folder, inputs, call, results), str(folder / "inputs"), str(folder / "outputs")
    save_file({name: x.contiguous() for name, x in inputs.items()}, given)
    target = ["--soc", soc, *(["--interface", interface] if interface else [])]
    assert _native.main(["jumar", "run", graph, "--emulate", *target, "-i", given, "-o", taken]) == 0, call
    found = errors(load_file(taken), dict(zip(re.findall(r"%(\w+)", results), expected, strict=True)))
    assert all(error <= TOLERANCES[next(iter(inputs.values())).dtype] for error in found.values()), (call, found)

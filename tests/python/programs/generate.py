"""From a seed to a program."""

import random

from programs.draft import Draft, is_admissible
from programs.kinds import attention, boundary, layers, numbers, patterns, peepholes
from programs.program import FIRST_GENERATION, SECOND_GENERATION

# Seeds take these in turn, so any range of this length has every kind. Those with the most variants come twice.
# The length is no multiple of 3, so each kind meets both chips.
KINDS = (
    boundary.views,
    boundary.updates,
    boundary.aliases,
    boundary.restrided,
    boundary.host_tensors,
    boundary.saved_tensors,
    boundary.fallback,
    numbers.scalars,
    numbers.integers,
    numbers.special_values,
    numbers.masked_divisions,
    layers.convolutions,
    layers.products,
    layers.padding_lanes,
    layers.batch_norms,
    layers.layer_norms,
    attention.written_attention,
    attention.twice_masked_attention,
    attention.sdpa,
    patterns.gelu,
    patterns.rms_norm,
    patterns.rotary,
    patterns.pooling,
    peepholes.casts,
    peepholes.factors,
    peepholes.epilogues,
    peepholes.moves,
    boundary.updates,
    numbers.scalars,
    numbers.integers,
    attention.written_attention,
)
MAX_DRAFTS = 50


def kind_of(seed):
    return KINDS[seed % len(KINDS)].__name__


def generate(seed, device="cpu", soc=None):
    """The seed's program. Without a `soc`, every third is for the 910A."""
    soc = soc or (FIRST_GENERATION if seed % 3 == 0 else SECOND_GENERATION)
    choices, refusal = random.Random(f"{seed} {device}"), None
    # Only eager PyTorch is asked whether a draft is valid, so none is dropped for what the backend makes of it.
    for _ in range(MAX_DRAFTS):
        draft = Draft(choices, soc, device)
        try:
            KINDS[seed % len(KINDS)](draft)
        except RuntimeError as error:
            refusal = error
            continue
        if is_admissible(program := draft.finish()):
            return program
    raise AssertionError(f"seed {seed} gives no valid program of the kind {kind_of(seed)}") from refusal


def describe(seed, program, verdict):
    """The comment at the top of a failing program's script."""
    heading = f"seed {seed}, {kind_of(seed)}, {program.dtype} on {program.device} tensors, {program.soc}\n{verdict}"
    return "".join(f"# {line}\n" for line in heading.splitlines())

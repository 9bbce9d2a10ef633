"""Rewrites of the special functions that windows and probability distributions use."""

from __future__ import annotations

import math
from functools import partial

import torch
from torch import Tensor

from jumar._decompositions.numeric import as_float
from jumar._decompositions.table import REWRITES, rewrites

aten = torch.ops.aten

_BERNOULLI_NUMBERS = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30}
_ZETA_TERMS = 10
_BESSEL_NODES = 24
_BESSEL_ASYMPTOTIC_FROM = 50


def _hurwitz_zeta(s: int, q: Tensor) -> Tensor:
    """For q >= 0: the first terms, then the Euler-Maclaurin formula for the rest."""
    head = ((q[..., None] + torch.arange(_ZETA_TERMS, device=q.device)) ** -s).sum(-1)
    a = q + _ZETA_TERMS
    tail = a ** (1 - s) / (s - 1) + a**-s / 2
    for k, bernoulli in _BERNOULLI_NUMBERS.items():
        tail = tail + bernoulli * math.perm(s + k - 2, k - 1) / math.factorial(k) * a ** (1 - s - k)
    return head + tail


@rewrites(aten.polygamma.default)
def _polygamma(order: int, x: Tensor) -> Tensor:
    if order == 0:
        return x.digamma()
    if order > 8:  # The series would lose float32's digits.
        return NotImplemented  # type: ignore[no-any-return]
    q, s, sign = x.float(), order + 1, (-1) ** (order + 1)
    # Below zero the sum passes through zero: it is the one from the fraction on, and a mirrored finite part.
    here, fraction, mirrored, beyond = _hurwitz_zeta(
        s, torch.stack([q.abs(), q - q.floor(), q.floor() + 1 - q, 1 + q.abs()])
    )
    zeta = torch.where(q < 0, fraction + sign * (mirrored - beyond), here)
    return (zeta * float(sign * math.factorial(order))).to(as_float(x).dtype)


def _bessel_i(order: int, is_scaled: bool, x: Tensor) -> Tensor:
    """I0 or I1, by the midpoint rule on its integral over half a turn, or far out by its asymptotic series."""
    size = x.float().abs()
    angles = (torch.arange(_BESSEL_NODES, device=x.device) + 0.5) * (math.pi / _BESSEL_NODES)
    integrand = (-2 * size[..., None] * (angles / 2).sin().square()).exp()
    near = (integrand * angles.sin().square()).mean(-1) * size if order else integrand.mean(-1)
    first, second, third = (-3 / 8, -15 / 128, -105 / 1024) if order else (1 / 8, 9 / 128, 75 / 1024)
    far = (1 + (first + (second + third / size) / size) / size) * size.rsqrt() * math.tau**-0.5
    scaled = torch.where(size < _BESSEL_ASYMPTOTIC_FROM, near, far)
    value = scaled if is_scaled else scaled * size.exp()
    return (value * x.sign() if order else value).to(as_float(x).dtype)


REWRITES[aten.i0.default] = REWRITES[aten.special_modified_bessel_i0.default] = partial(_bessel_i, 0, False)
REWRITES[aten.special_i1.default] = REWRITES[aten.special_modified_bessel_i1.default] = partial(_bessel_i, 1, False)
REWRITES[aten.special_i0e.default] = partial(_bessel_i, 0, True)
REWRITES[aten.special_i1e.default] = partial(_bessel_i, 1, True)

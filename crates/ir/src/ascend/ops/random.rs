//! Random draws, and dropout.

use super::prelude::*;

const DROPOUT: &str = "%dropped, _ = aten.native_dropout(%matrix, 0.25, true)";

pub(super) fn definitions() -> Vec<VendorOp> {
    let draw = |op_type, shapes: ShapeRule| VendorOp::new(op_type, shapes).property(Property::DrawsRandomly);
    vec![
        draw("StatelessRandomUniformV2", keyed).sample("aten.rand([40], T)"),
        draw("StatelessRandomNormalV2", keyed).sample("aten.randn([40], T)"),
        draw("StatelessBernoulli", bernoulli).sample("%chance = aten.abs(%map); aten.bernoulli(%chance)"),
        draw("StatelessRandperm", permutation).sample("aten.randperm(32)"),
        draw("StatelessDropOutGenMask", mask).sample(DROPOUT),
        VendorOp::new("DropOutDoMask", apply_mask)
            .formats(FormatRule::RandomMask, PaddingRule::Unknown)
            .sample(DROPOUT),
    ]
}

fn keyed(c: &Command) -> Result<Shapes> {
    c.require_elements(&["key", "alg"], 1)?;
    gives([&c.sizes("shape")?])
}

fn bernoulli(c: &Command) -> Result<Shapes> {
    let result = c.sizes("shape")?;
    if c.input("prob")?.numel() != 1 {
        c.require_elements(&["prob"], shape::numel(&result))?;
    }
    c.require_elements(&["seed", "offset"], 1)?;
    gives([&result])
}

fn permutation(c: &Command) -> Result<Shapes> {
    c.require_elements(&["seed", "offset"], 1)?;
    gives([&[c.number("n")?.unwrap_or(c.results[0].numel())]])
}

fn mask(c: &Command) -> Result<Shapes> {
    c.require_elements(&["prob", "seed", "seed1"], 1)?;
    if c.list("shape").is_none() {
        return gives([&[c.results[0].numel()]]);
    }
    gives([&[mask_bytes(shape::numel(&c.sizes("shape")?))]])
}

fn apply_mask(c: &Command) -> Result<Shapes> {
    let (x, mask) = (c.input("x")?, c.input("mask")?);
    check!(8 * mask.bytes() >= x.numel() as u64, "mask", "is {mask}, which lacks a bit for each element of {x}");
    c.require_elements(&["keep_prob"], 1)?;
    gives([&x.shape])
}

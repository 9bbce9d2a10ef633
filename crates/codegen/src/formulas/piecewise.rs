//! Slices, concats, pads and rotary embeddings, whose results are made in [pieces](crate::pieces).

use std::ops::Range;

use jumar_ir::Call;
use smallvec::smallvec;

use super::Table;
use crate::pieces::{Path, Piece, Tap};
use crate::refusal::{Refusal, Result};
use crate::site::Site;

/// The gradient of a reflection in two directions has this many.
const MOST_PIECES: usize = 25;
/// Likewise in a corner of edges that are repeated four times.
const MOST_TAPS: usize = 25;

/// A part of one axis of the result, with the start and the step of each path that it sums.
type Stretch = (Range<i64>, Vec<(i64, i64)>);

pub(super) const TABLE: Table = &[
    ("Slice", |s| {
        let (offsets, sizes) = (s.list("offsets")?, &s.types[0].shape);
        let is_cut = s.input_type(0)?.shape.iter().zip(sizes).map(|(whole, size)| whole != size);
        let along = is_cut.zip(offsets.iter().zip(sizes));
        separable(s, along.map(|(is_cut, (&start, &size))| is_cut.then(|| vec![(0..size, vec![(start, 1)])])))
    }),
    ("ConcatD", |s| concat(s, s.int("concat_dim"))),
    ("aclnnCat", |s| concat(s, s.int("dim"))),
    ("PadV3", |s| pad(s, mode(s)?, margins)),
    ("MirrorPad", |s| pad(s, mode(s)?, margins)),
    ("PadV3Grad", |s| pad(s, mode(s)?, folds)),
    ("RotaryMul", rotary),
    ("aclnnRotaryPositionEmbedding", |s| if s.int("mode") == 0 { rotary(s) } else { Err(Refusal::Op) }),
];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Edge,
    Reflect,
}

fn mode(s: &Site<'_>) -> Result<Mode> {
    let has_pairs = !s.has("paddings_contiguous") || s.flag("paddings_contiguous");
    match s.optional("mode", Call::str) {
        Some("edge") if has_pairs => Ok(Mode::Edge),
        Some("reflect" | "REFLECT") if has_pairs => Ok(Mode::Reflect),
        _ => Err(Refusal::Op),
    }
}

/// `stretches` is given the size of an axis of the result, and what is padded before and after.
fn pad(s: &Site<'_>, mode: Mode, stretches: fn(Mode, i64, [i64; 2]) -> Vec<Stretch>) -> Result<()> {
    let (amounts, sizes) = (s.list("paddings")?, &s.types[0].shape);
    let (pairs, unpadded) =
        (amounts.as_chunks::<2>().0, sizes.iter().zip(&s.input_type(0)?.shape).map(|(a, b)| a.min(b)));
    // The two margins of an axis must fold back onto different elements.
    let are_apart = |(&[before, after], &size): (&[i64; 2], &i64)| {
        let reach = if mode == Mode::Edge { 2 } else { before + after + 2 };
        [before, after] == [0, 0] || (before.min(after) >= 0 && size >= reach)
    };
    if pairs.len() != sizes.len() || !pairs.iter().zip(unpadded).all(are_apart) {
        return Err(Refusal::Op);
    }
    separable(s, pairs.iter().zip(sizes).map(|(&pair, &size)| (pair != [0, 0]).then(|| stretches(mode, size, pair))))
}

fn margins(mode: Mode, padded: i64, [before, after]: [i64; 2]) -> Vec<Stretch> {
    let last = padded - before - after - 1;
    let [leading, trailing] = if mode == Mode::Edge { [(0, 0), (last, 0)] } else { [(before, -1), (last - 1, -1)] };
    vec![(before..padded - after, vec![(0, 1)]), (0..before, vec![leading]), (padded - after..padded, vec![trailing])]
}

fn folds(mode: Mode, size: i64, [before, after]: [i64; 2]) -> Vec<Stretch> {
    let own = |span: Range<i64>| (span.clone(), vec![(before + span.start, 1)]);
    if mode == Mode::Edge {
        let all = |start: i64, count: i64| (start..=start + count.min(MOST_TAPS as i64)).map(|at| (at, 0)).collect();
        return vec![own(1..size - 1), (0..1, all(0, before)), (size - 1..size, all(before + size - 1, after))];
    }
    let mirrored = |span: Range<i64>, image: i64| (span.clone(), vec![(before + span.start, 1), (image, -1)]);
    let end = size - 1 - after;
    let (leading, trailing) = (mirrored(1..before + 1, before - 1), mirrored(end..size - 1, before + size + after - 1));
    vec![own(before + 1..end), leading, trailing, own(0..1), own(size - 1..size)]
}

/// An op of one input that cuts each axis by itself, or not at all.
fn separable(s: &Site<'_>, along_each_axis: impl Iterator<Item = Option<Vec<Stretch>>>) -> Result<()> {
    let (axes, stretches): (Vec<_>, Vec<_>) = (0..).zip(along_each_axis).filter_map(|(at, it)| Some((at, it?))).unzip();
    let space = s.over_result()?;
    let (source, own) = space.beside(s.operand(), &axes)?;
    let whole = Tap { source: source.id, weight: 1.0, paths: smallvec![] };
    let mut pieces = vec![Piece { spans: smallvec![], taps: vec![whole] }];
    for ((&axis, &own), stretches) in axes.iter().zip(&own).zip(&stretches) {
        let mut finer = Vec::new();
        for (piece, (span, paths)) in pieces.iter().flat_map(|piece| stretches.iter().map(move |it| (piece, it))) {
            let mut part = Piece { spans: piece.spans.clone(), taps: Vec::new() };
            part.spans.push(space.in_blocks(axis, span.start)?..space.in_blocks(axis, span.end)?);
            for (tap, &(start, step)) in piece.taps.iter().flat_map(|tap| paths.iter().map(move |it| (tap, it))) {
                let mut tap = tap.clone();
                tap.paths.push(Path { axis: own, start: space.in_blocks(axis, start)?, step });
                part.taps.push(tap);
            }
            finer.extend((!span.is_empty()).then_some(part));
        }
        pieces = finer;
        if pieces.len() > MOST_PIECES || pieces.iter().any(|piece| piece.taps.len() > MOST_TAPS) {
            return Err(Refusal::Size);
        }
    }
    space.give(0, space.pieced(&axes, pieces)?)
}

fn concat(s: &Site<'_>, axis: i64) -> Result<()> {
    let space = s.over_result()?;
    let (axes, mut pieces, mut start) = (space.named(&[axis])?, Vec::new(), 0);
    if s.operands().count() > MOST_PIECES {
        return Err(Refusal::Size);
    }
    for operand in s.operands() {
        let (source, own) = space.beside(operand, &axes)?;
        let end = start + space.in_blocks(axes[0], s.type_of(operand).shape[axes[0] as usize])?;
        let tap = Tap { source: source.id, weight: 1.0, paths: smallvec![Path { axis: own[0], start: 0, step: 1 }] };
        pieces.push(Piece { spans: smallvec![start..end], taps: vec![tap] });
        start = end;
    }
    space.give(0, space.pieced(&axes, pieces)?)
}

/// `x · cos + cat(-x₂, x₁) · sin`, for the halves of the last axis.
fn rotary(s: &Site<'_>) -> Result<()> {
    let space = s.over_result()?;
    let ([x, cos, sin], last) = (space.inputs()?, space.rank() as i64 - 1);
    let (axis, half) = (space.outermost(last), space.in_blocks(last, space.count(&[last]) as i64 / 2)?);
    let piece = |start: i64, weight: f64| {
        let paths = smallvec![Path { axis, start: half - start, step: 1 }];
        Piece { spans: smallvec![start..start + half], taps: vec![Tap { source: x.id, weight, paths }] }
    };
    space.give(0, x * cos + space.pieced(&[last], vec![piece(0, -1.0), piece(half, 1.0)])? * sin)
}

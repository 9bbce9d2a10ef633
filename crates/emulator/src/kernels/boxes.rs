//! The boxes of detectors, each a row of two corners: matching, coding and suppressing them.

use super::shape::{dims, expect, position, sizes};
use super::{Call, Kernel, Outputs, Refusal, Result, emulates, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("Iou", overlaps),
    Kernel::new("NonMaxSuppressionV4", suppress),
    Kernel::new("BoundingBoxEncode", encode),
    Kernel::new("BoundingBoxDecode", decode),
    Kernel::new("AnchorResponseFlags", flag_cells),
    Kernel::new("YoloBoxesEncode", encode_in_cells),
    Kernel::new("GridAssignPositive", assign_truths),
];

type Corners = [f32; 4];

fn boxes(call: &Call, index: usize) -> Result<Vec<Corners>> {
    let (name, x) = (call.op.inputs[index].name, call.input(index)?);
    expect(name, x, &[dims::<2>(name, x)?[0], 4])?;
    Ok(x.floats().as_chunks().0.to_vec())
}

fn area([x1, y1, x2, y2]: Corners, margin: f32) -> f32 {
    (x2 - x1 + margin) * (y2 - y1 + margin)
}

fn shared_area(a: Corners, b: Corners) -> f32 {
    [0, 1].map(|axis| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0)).iter().product()
}

/// `eps` widens the boxes, but not what they share.
fn overlaps(call: &Call) -> Outputs {
    emulates!(!call.flag("aligned")?, "aligned boxes");
    let (found, truths, margin) = (boxes(call, 0)?, boxes(call, 1)?, call.float("eps")?);
    let over_union = call.choice("mode", &[("iou", true), ("iof", false)])?;
    call.expect_output(&[truths.len(), found.len()])?;
    let overlap = |found, truth| {
        let shared = shared_area(found, truth);
        shared / (area(truth, margin) + if over_union { area(found, margin) - shared } else { 0.0 })
    };
    let values = truths.iter().flat_map(|&truth| found.iter().map(move |&found| overlap(found, truth)));
    Ok(vec![Tensor::from_floats(&[truths.len(), found.len()], values.collect())])
}

/// TensorFlow's: either diagonal may give a box, and zeros follow the indices that are kept.
fn suppress(call: &Call) -> Outputs {
    let ordered = |[a, b, c, d]: Corners| [a.min(c), b.min(d), a.max(c), b.max(d)];
    let boxes: Vec<_> = boxes(call, 0)?.into_iter().map(ordered).collect();
    expect("scores", call.input(1)?, &[boxes.len()])?;
    let (scores, shape) = (call.input(1)?.floats(), sizes(&[call.int_input(2)?])?);
    let (most_overlap, least_score) = (call.float_input(3)?, call.float_input(4)?);
    call.expect_output(&shape)?;
    let mut order: Vec<_> = (0..boxes.len()).filter(|&index| scores[index] > least_score).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let hides = |a, b| shared_area(a, b) > most_overlap * (area(a, 0.0) + area(b, 0.0) - shared_area(a, b));
    let mut kept = Vec::new();
    for index in order {
        if kept.len() < shape[0] && !kept.iter().any(|&better| hides(boxes[better as usize], boxes[index])) {
            kept.push(index as i64);
        }
    }
    let valid = Tensor::from_ints(&[], vec![kept.len() as i64]);
    kept.resize(shape[0], 0);
    Ok(vec![Tensor::from_ints(&shape, kept), valid])
}

/// The centre and the size along an axis, of a box whose corners are both pixels of it.
fn extent(corners: Corners, axis: usize) -> (f32, f32) {
    ((corners[axis] + corners[axis + 2]) / 2.0, corners[axis + 2] - corners[axis] + 1.0)
}

/// Makes a row from each pair of rows. `along` gives the two entries that belong to an axis.
fn code(call: &Call, along: &dyn Fn(Corners, Corners, usize) -> [f32; 2]) -> Outputs {
    expect(call.op.inputs[1].name, call.input(1)?, call.input(0)?.shape())?;
    let rows = boxes(call, 0)?.into_iter().zip(boxes(call, 1)?).flat_map(|(anchor, other)| {
        let [x, y] = [0, 1].map(|axis| along(anchor, other, axis));
        [x[0], y[0], x[1], y[1]]
    });
    Ok(vec![Tensor::from_floats(call.input(0)?.shape(), rows.collect())])
}

fn moments(call: &Call) -> Result<[Corners; 2]> {
    let four = |name| call.floats(name)?.try_into().map_err(|_| Refusal(format!("{name} must have 4 entries")));
    Ok([four("means")?, four("stds")?])
}

fn encode(call: &Call) -> Outputs {
    let [means, deviations] = moments(call)?;
    code(call, &|anchor, truth, axis| {
        let ((centre, size), (true_centre, true_size)) = (extent(anchor, axis), extent(truth, axis));
        let deltas = [(axis, (true_centre - centre) / size), (axis + 2, (true_size / size).ln())];
        deltas.map(|(at, delta)| (delta - means[at]) / deviations[at])
    })
}

fn decode(call: &Call) -> Outputs {
    let ([means, deviations], image) = (moments(call)?, call.ints("max_shape")?);
    require!(image.len() == 2, "max_shape must be a height and a width, not {image:?}");
    let limit = call.float("wh_ratio_clip")?.ln().abs();
    code(call, &|anchor, deltas, axis| {
        let ((centre, size), delta) = (extent(anchor, axis), |at: usize| deltas[at] * deviations[at] + means[at]);
        let reach = (size * delta(axis + 2).min(limit).max(-limit).exp() - 1.0) / 2.0;
        [-reach, reach].map(|reach| (centre + size * delta(axis) + reach).min(image[1 - axis] as f32 - 1.0).max(0.0))
    })
}

/// Flags every anchor of the cells that hold the centre of a box.
fn flag_cells(call: &Call) -> Outputs {
    let (cells, strides) = (sizes(call.ints("featmap_size")?)?, call.ints("strides")?);
    require!(cells.len() == 2 && strides.len() == 2, "featmap_size and strides must have 2 entries");
    let shape = [cells[0] * cells[1], sizes(&[call.int("num_base_anchors")?])?[0]];
    call.expect_output(&shape)?;
    let mut flags = vec![0; shape[0] * shape[1]];
    for corners in boxes(call, 0)? {
        let [x, y] = [0, 1].map(|axis| i64::from((extent(corners, axis).0 / strides[axis] as f32).floor() as i32));
        flags[position(y * cells[1] as i64 + x, shape[0], false)? * shape[1]..][..shape[1]].fill(1);
    }
    Ok(vec![Tensor::from_ints(&[flags.len()], flags)])
}

/// YOLO's coding: the centre's place in its cell, and the logarithm of the size.
fn encode_in_cells(call: &Call) -> Outputs {
    const LEAST: f32 = 1e-6;
    let (anchors, truths, strides) = (boxes(call, 0)?, boxes(call, 1)?, call.input(2)?);
    expect("gt_bboxes", call.input(1)?, &[anchors.len(), 4])?;
    expect("stride", strides, &[anchors.len()])?;
    let row = |((anchor, truth), &stride): ((&Corners, &Corners), &i64)| {
        let offset = |axis| (extent(*truth, axis).0 - extent(*anchor, axis).0) / stride as f32 + 0.5;
        let ratio = |axis: usize| (truth[axis + 2] - truth[axis]) / (anchor[axis + 2] - anchor[axis]);
        let ([x, y], [width, height]) = ([0, 1].map(offset), [0, 1].map(ratio));
        [x.clamp(LEAST, 1.0 - LEAST), y.clamp(LEAST, 1.0 - LEAST), width.max(LEAST).ln(), height.max(LEAST).ln()]
    };
    let rows = anchors.iter().zip(&truths).zip(strides.ints().iter()).flat_map(row).collect();
    Ok(vec![Tensor::from_floats(&[anchors.len(), 4], rows)])
}

/// Gives a responsible box the number, from 1, of a truth that it overlaps enough or that no box overlaps more.
fn assign_truths(call: &Call) -> Outputs {
    let [assigned, overlaps, flags, best, best_truth, truths_best, best_box] = call.first()?;
    let [truths, count] = dims("overlaps", overlaps)?;
    [assigned, flags, best, best_truth].iter().try_for_each(|it| expect("a vector over the boxes", it, &[count]))?;
    [truths_best, best_box].iter().try_for_each(|it| expect("a vector over the truths", it, &[truths]))?;
    let (enough, least, takes_ties) =
        (call.float("pos_iou_thr")?, call.float("min_pos_iou")?, call.flag("gt_max_assign_all")?);
    let real_truths = sizes(&[call.int_input(7)?])?[0].min(truths);
    let ([overlaps, best, truths_best], [flags, best_truth, best_box]) =
        ([overlaps, best, truths_best].map(Tensor::floats), [flags, best_truth, best_box].map(Tensor::ints));
    let mut assigned = assigned.floats().into_owned();
    for at in (0..count).filter(|&at| flags[at] != 0) {
        let is_best_for = |&truth: &usize| {
            let is_tied = overlaps[truth * count + at] == truths_best[truth];
            truths_best[truth] > least && if takes_ties { is_tied } else { best_box[truth] == at as i64 }
        };
        let by_truth = (0..real_truths).rfind(is_best_for).map(|truth| truth as i64);
        if let Some(truth) = by_truth.or((best[at] > enough).then_some(best_truth[at])) {
            assigned[at] = truth as f32 + 1.0;
        }
    }
    Ok(vec![Tensor::from_floats(&[count], assigned)])
}

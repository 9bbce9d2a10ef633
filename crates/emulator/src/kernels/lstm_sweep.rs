//! One layer of aclnn's LSTM in one direction, with PyTorch's weights and order of gates.
//!
//! The inputs are the rows of all times, both weights, both biases, the first state, and the number of sequences that
//! are alive at each time.

use std::ops::Range;

use super::activation::sigmoid;
use super::compute::{add, sum_to};
use super::matmul::product;
use super::movement::narrow;
use super::{Call, Outputs, Result, require};
use crate::tensor::Tensor;

/// The rows of each time, in the sweep's order. They lie end to end, or else each time has room for the whole batch.
fn times(call: &Call, is_reversed: bool) -> Result<Vec<Range<usize>>> {
    let (rows, batch, counts) = (call.input(0)?.shape()[0], call.input(5)?.shape()[0], call.sizes_input(7)?);
    require!(counts.iter().all(|&count| count <= batch), "a batch size exceeds the state's");
    let (is_packed, mut next) = (counts.iter().sum::<usize>() == rows, 0);
    let fits = is_packed || counts.len() * batch <= rows;
    require!(fits && counts.iter().rev().is_sorted(), "the batch sizes must fall, and fit the input");
    let place = |count: usize| {
        let start = next;
        next += if is_packed { count } else { batch };
        start..start + count
    };
    let mut times: Vec<_> = counts.into_iter().map(place).collect();
    if is_reversed {
        times.reverse();
    }
    Ok(times)
}

/// The four gates, the state and the cell's tanh at all times, and then the last state.
pub fn forward(call: &Call, is_reversed: bool) -> Outputs {
    let [x, input_weight, hidden_weight, input_bias, hidden_bias, first_h, first_c] = call.first()?;
    let driven = add(&product(x, input_weight, [false, true])?, &add(input_bias, hidden_bias)?)?;
    let (width, mut h, mut c) = (first_h.shape()[1], first_h.floats().into_owned(), first_c.floats().into_owned());
    let mut saved = vec![vec![0.0; x.shape()[0] * width]; 7];
    for rows in times(call, is_reversed)? {
        let alive = Tensor::from_floats(&[rows.len(), width], h[..rows.len() * width].to_vec());
        let sums = add(&narrow(&driven, 0, rows.start, rows.len()), &product(&alive, hidden_weight, [false, true])?)?;
        let sums = sums.floats();
        for at in 0..rows.len() * width {
            let sum = |gate: usize| sums[(at / width * 4 + gate) * width + at % width];
            let (i, f, g, o) = (sigmoid(sum(0)), sigmoid(sum(1)), sum(2).tanh(), sigmoid(sum(3)));
            c[at] = f * c[at] + i * g;
            h[at] = o * c[at].tanh();
            for (all, value) in saved.iter_mut().zip([i, f, g, o, h[at], c[at], c[at].tanh()]) {
                all[rows.start * width + at] = value;
            }
        }
    }
    Ok(saved.into_iter().chain([h, c]).map(|values| Tensor::from_floats(&[values.len()], values)).collect())
}

/// The gradients of the input, of the first state, of both weights and of both biases.
pub fn backward(call: &Call, is_reversed: bool) -> Outputs {
    let [x, input_weight, hidden_weight, _, _, first_h, first_c, _, grad, dh, dc, i, f, g, o, h, c] = call.first()?;
    let (all_rows, width, times) = (x.shape()[0], first_h.shape()[1], times(call, is_reversed)?);
    let [first_h, first_c, grad, i, f, g, o, h, c] = [first_h, first_c, grad, i, f, g, o, h, c].map(Tensor::floats);
    let (mut dh, mut dc) = (dh.floats().into_owned(), dc.floats().into_owned());
    let (mut dsums, mut earlier_h) = (vec![0.0; all_rows * 4 * width], vec![0.0; all_rows * width]);
    for (time, rows) in times.iter().enumerate().rev() {
        let before = time.checked_sub(1).map_or(0..0, |time| times[time].clone());
        let own = &mut dsums[rows.start * 4 * width..rows.end * 4 * width];
        for (at, now) in (rows.start * width..rows.end * width).enumerate() {
            let (was_alive, then) = (at < before.len() * width, before.start * width + at);
            let (old_h, old_c) = if was_alive { (h[then], c[then]) } else { (first_h[at], first_c[at]) };
            let (dy, tanh_c) = (grad[now] + dh[at], c[now].tanh());
            let [i, f, g, o] = [&i, &f, &g, &o].map(|gate| gate[now]);
            let cell = dc[at] + dy * o * (1.0 - tanh_c * tanh_c);
            let slopes = [
                cell * g * i * (1.0 - i),
                cell * old_c * f * (1.0 - f),
                cell * i * (1.0 - g * g),
                dy * tanh_c * o * (1.0 - o),
            ];
            for (gate, slope) in slopes.into_iter().enumerate() {
                own[(at / width * 4 + gate) * width + at % width] = slope;
            }
            (dc[at], earlier_h[now]) = (cell * f, old_h);
        }
        let back = product(&Tensor::from_floats(&[rows.len(), 4 * width], own.to_vec()), hidden_weight, [false; 2])?;
        dh[..back.len()].copy_from_slice(&back.floats());
    }
    let dsums = Tensor::from_floats(&[all_rows, 4 * width], dsums);
    let earlier_h = Tensor::from_floats(&[all_rows, width], earlier_h);
    let ([dh, dc], dbias) = ([dh, dc].map(|it| Tensor::from_floats(&[it.len()], it)), sum_to(&dsums, &[4 * width]));
    let (dinput, dhidden) = (product(&dsums, x, [true, false])?, product(&dsums, &earlier_h, [true, false])?);
    Ok(vec![product(&dsums, input_weight, [false; 2])?, dh, dc, dinput, dhidden, dbias.clone(), dbias])
}

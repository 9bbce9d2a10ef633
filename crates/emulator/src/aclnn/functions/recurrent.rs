//! An LSTM of one layer and one direction, which is all that torch_npu asks of aclnn.

use std::ops::Range;

use super::prelude::*;
use crate::kernels::activation::sigmoid;
use crate::kernels::compute::{add, sum_to};
use crate::kernels::matmul::product;
use crate::kernels::movement::narrow;
use crate::kernels::{self, Outputs, require};

const CELLS: Accepted = F16 | F32;

functions! {
    aclnnLSTM(
        x: In[CELLS], parameters: InList[CELLS], state: InList[CELLS], counts: Option<In>[I64], _has_bias: bool,
        _layers: i64, _dropout: f64, training: bool, _is_two_way: bool, batch_first: bool, out: Out[CELLS],
        last_h: Out[CELLS], last_c: Out[CELLS], i: Option<OutList>, g: Option<OutList>, f: Option<OutList>,
        o: Option<OutList>, h: Option<OutList>, c: Option<OutList>, tanh_c: Option<OutList>,
    ) |b| {
        let layer = Layer::new(b, x, parameters, state, counts, batch_first)?;
        let outputs = [[&layer.rows[..]; 7].as_slice(), &[&last_h.shape[..]; 2]].concat();
        let results = layer.kernel("DynamicRNN", forward, 1).result_list(&with_dtype(x.dtype, &outputs))?;
        let saved = [i, f, g, o, h, c, tanh_c].map(|list| list.and_then(<[Value]>::first).filter(|_| training));
        b.give_reshaped(&results[4], &layer.by_time(out))?;
        b.give_wanted(&results, &saved)?;
        b.give_all(&results[7..], &[last_h, last_c])
    };
    aclnnLstmBackward(
        x: In[CELLS], state: InList[CELLS], parameters: InList[CELLS], grad: Option<In>[CELLS],
        h_grad: Option<In>[CELLS], c_grad: Option<In>[CELLS], i: InList, g: InList, f: InList, o: InList, h: InList,
        c: InList, _tanh_c: InList, counts: Option<In>[I64], _has_bias: bool, _layers: i64, _dropout: f64,
        _training: bool, _is_two_way: bool, batch_first: bool, _mask: Option<Bools>, dx: Out[CELLS], dh: Out[CELLS],
        dc: Out[CELLS], dparameters: OutList[CELLS],
    ) |b| {
        let (layer, zero) = (Layer::new(b, x, parameters, state, counts, batch_first)?, constant(0.0, x.dtype));
        let mut step = layer.kernel("DynamicRNNGrad", backward, 2);
        for (given, shape) in [(grad.map(|it| layer.by_time(it)), &layer.rows), (h_grad.cloned(), &layer.state), (c_grad.cloned(), &layer.state)] {
            step = step.input(&given.map_or_else(|| b.broadcast(&zero, shape), |given| b.reshape(&given, shape))?);
        }
        for saved in [i, f, g, o, h, c] {
            step = step.input(&b.reshape(saved.first().ok_or_else(|| invalid!("a list of gates is empty"))?, &layer.rows)?);
        }
        let dx = layer.by_time(dx);
        let outs: Vec<_> = [&dx, dh, dc].into_iter().chain(dparameters).collect();
        let shapes: Vec<_> = outs.iter().map(|out| &out.shape[..]).collect();
        b.give_all(&step.result_list(&with_dtype(x.dtype, &shapes))?, &outs)
    };
}

fn with_dtype<'a>(dtype: DType, shapes: &[&'a [usize]]) -> Vec<(DType, &'a [usize])> {
    shapes.iter().map(|&shape| (dtype, shape)).collect()
}

struct Layer<'b> {
    b: &'b Builder,
    /// The input as rows, both weights, both biases, the first state, and the sequences that are alive at each time.
    inputs: Vec<Value>,
    /// The shapes of the hidden state over all times, and at one.
    rows: [usize; 2],
    state: [usize; 2],
    batch_first: bool,
}

impl<'b> Layer<'b> {
    fn new(
        b: &'b Builder,
        x: &Value,
        parameters: &[Value],
        state: &[Value],
        counts: Option<&Value>,
        batch_first: bool,
    ) -> Result<Self> {
        let ([input_weight, hidden_weight, _, _], [h, c]) = (parameters, state) else {
            return Err(invalid!(
                "the emulator lacks any LSTM but one layer in one direction, with biases and a state"
            ));
        };
        let ([_, batch, width], [_, features]) = (dims("the state", h)?, dims("the weight", input_weight)?);
        expect("the hidden weight", hidden_weight, &[4 * width, width])?;
        check!(batch > 0 && x.rank() >= 2 && x.shape.last() == Some(&features), "the input does not fit the weight");
        let (rows, state) = (x.len() / features.max(1), [batch, width]);
        let mut layer = Self { b, inputs: Vec::new(), rows: [rows, width], state, batch_first };
        let whole = || Value::host(Tensor::from_ints(&[rows / batch], vec![batch as i64; rows / batch]));
        layer.inputs.push(b.reshape(&layer.by_time(x), &[rows, features])?);
        layer.inputs.extend(parameters.iter().cloned());
        layer.inputs.extend([
            b.reshape(h, &state)?,
            b.reshape(c, &state)?,
            present(counts).map_or_else(whole, Value::clone),
        ]);
        Ok(layer)
    }

    fn by_time(&self, x: &Value) -> Value {
        if self.batch_first && x.rank() == 3 { x.swapped(0, 1) } else { x.clone() }
    }

    /// Each weight takes part in so many `products`.
    fn kernel(&self, name: &'static str, compute: fn(&Call) -> Outputs, products: usize) -> Step<'b> {
        let flops = 2 * products * self.rows[0] * (self.inputs[1].len() + self.inputs[2].len());
        self.b.own(name, &self.inputs.iter().collect::<Vec<_>>(), compute).flops(flops)
    }
}

/// The rows of each time. They lie end to end, or else each time has room for the whole batch.
fn times(call: &Call) -> kernels::Result<Vec<Range<usize>>> {
    let (rows, batch, counts) = (call.input(0)?.shape()[0], call.input(5)?.shape()[0], call.sizes_input(7)?);
    let (is_packed, mut next) = (counts.iter().sum::<usize>() == rows, 0);
    let fits = (is_packed || counts.len() * batch <= rows) && counts.iter().all(|&count| count <= batch);
    require!(fits && counts.iter().rev().is_sorted(), "the batch sizes must fall, and fit the input");
    let place = |count: usize| {
        let start = next;
        next += if is_packed { count } else { batch };
        start..start + count
    };
    Ok(counts.into_iter().map(place).collect())
}

/// The four gates, the state and the cell's tanh at all times, and then the last state.
fn forward(call: &Call) -> Outputs {
    let [x, input_weight, hidden_weight, input_bias, hidden_bias, first_h, first_c] = call.first()?;
    let driven = add(&product(x, input_weight, [false, true])?, &add(input_bias, hidden_bias)?)?;
    let (width, mut h, mut c) = (first_h.shape()[1], first_h.floats().into_owned(), first_c.floats().into_owned());
    let mut saved = vec![vec![0.0; x.shape()[0] * width]; 7];
    for rows in times(call)? {
        let alive = Tensor::from_floats(&[rows.len(), width], h[..rows.len() * width].to_vec());
        let sums = add(&narrow(&driven, 0, rows.start, rows.len()), &product(&alive, hidden_weight, [false, true])?)?;
        let sums = sums.floats();
        for at in 0..rows.len() * width {
            let sum = |gate: usize| sums[(at / width * 4 + gate) * width + at % width];
            let (i, f, g, o) = (sigmoid(sum(0)), sigmoid(sum(1)), sum(2).tanh(), sigmoid(sum(3)));
            c[at] = f * c[at] + i * g;
            h[at] = o * c[at].tanh();
            saved
                .iter_mut()
                .zip([i, f, g, o, h[at], c[at], c[at].tanh()])
                .for_each(|(all, it)| all[rows.start * width + at] = it);
        }
    }
    Ok(saved.into_iter().chain([h, c]).map(|values| Tensor::from_floats(&[values.len()], values)).collect())
}

/// The gradients of the input, of the first state, of both weights and of both biases.
fn backward(call: &Call) -> Outputs {
    let [x, input_weight, hidden_weight, _, _, first_h, first_c, _, grad, dh, dc, i, f, g, o, h, c] = call.first()?;
    let (all_rows, width, times) = (x.shape()[0], first_h.shape()[1], times(call)?);
    let [first_h, first_c, grad, i, f, g, o, h, c] = [first_h, first_c, grad, i, f, g, o, h, c].map(Tensor::floats);
    let (mut dh, mut dc) = (dh.floats().into_owned(), dc.floats().into_owned());
    let (mut dsums, mut earlier_h) = (vec![0.0; all_rows * 4 * width], vec![0.0; all_rows * width]);
    for (time, rows) in times.iter().enumerate().rev() {
        let before = time.checked_sub(1).map(|time| times[time].start * width);
        let (old_h, old_c) = before.map_or((&first_h[..], &first_c[..]), |start| (&h[start..], &c[start..]));
        let own = &mut dsums[rows.start * 4 * width..rows.end * 4 * width];
        for (at, now) in (rows.start * width..rows.end * width).enumerate() {
            let (dy, tanh_c, [i, f, g, o]) =
                (grad[now] + dh[at], c[now].tanh(), [&i, &f, &g, &o].map(|gate| gate[now]));
            let cell = dc[at] + dy * o * (1.0 - tanh_c * tanh_c);
            let slopes = [
                cell * g * i * (1.0 - i),
                cell * old_c[at] * f * (1.0 - f),
                cell * i * (1.0 - g * g),
                dy * tanh_c * o * (1.0 - o),
            ];
            slopes
                .into_iter()
                .enumerate()
                .for_each(|(gate, it)| own[(at / width * 4 + gate) * width + at % width] = it);
            (dc[at], earlier_h[now]) = (cell * f, old_h[at]);
        }
        let back = product(&Tensor::from_floats(&[rows.len(), 4 * width], own.to_vec()), hidden_weight, [false; 2])?;
        dh[..back.len()].copy_from_slice(&back.floats());
    }
    let (dsums, earlier_h) =
        (Tensor::from_floats(&[all_rows, 4 * width], dsums), Tensor::from_floats(&[all_rows, width], earlier_h));
    let ([dh, dc], dbias) = ([dh, dc].map(|it| Tensor::from_floats(&[it.len()], it)), sum_to(&dsums, &[4 * width]));
    let (dinput, dhidden) = (product(&dsums, x, [true, false])?, product(&dsums, &earlier_h, [true, false])?);
    Ok(vec![product(&dsums, input_weight, [false; 2])?, dh, dc, dinput, dhidden, dbias.clone(), dbias])
}

//! Whole sequences of LSTM and GRU cells, and their gradients.

use super::activation::sigmoid;
use super::compute::{add, map, mul, sum_to};
use super::matmul::product;
use super::movement::{concat, narrow, split_evenly};
use super::shape::{dims, expand, expect, fit};
use super::{Call, Kernel, Outputs, Result, emulates, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("DynamicRNN", |c| lstm(c, &Layer::joined(c)?, 2)),
    Kernel::new("DynamicRNNV2", |c| lstm(c, &Layer::new(c, c.first()?, 4)?, 3)),
    Kernel::new("DynamicRNNGrad", |c| {
        let [input_weights, hidden_weights, rest @ ..] = lstm_grad(c, &Layer::joined(c)?)?;
        Ok([concat(&[&input_weights, &hidden_weights], 0)?].into_iter().chain(rest).collect())
    }),
    Kernel::new("DynamicRNNV2Grad", |c| Ok(lstm_grad(c, &Layer::new(c, c.first()?, 4)?)?.into())),
    Kernel::new("DynamicGRUV2", gru),
    Kernel::new("DynamicGRUV2Grad", gru_grad).reading_mask(13),
];

/// A sequence, and the weights that make the gates from it and from the hidden state.
struct Layer {
    /// One row for each step of each sample.
    x: Tensor,
    input_weights: Tensor,
    hidden_weights: Tensor,
    /// Steps, samples and hidden features.
    shape: [usize; 3],
    /// The steps, in the order in which they are taken.
    order: Vec<usize>,
}

impl Layer {
    fn new(call: &Call, [x, input_weights, hidden_weights]: [&Tensor; 3], gates: usize) -> Result<Self> {
        emulates!(call.flag("time_major")?, "sequences with the batch first");
        emulates!(call.float("cell_clip")? < 0.0 && call.int("num_proj")? == 0, "cell_clip and num_proj");
        emulates!(call.float("keep_prob")?.abs() == 1.0, "dropout in a recurrent layer");
        // The gradient of a single cell is given its one step as a matrix.
        let x = if x.rank() == 2 { x.reshaped(&[&[1], x.shape()].concat()) } else { x.clone() };
        let ([steps, batch, features], [hidden, _]) = (dims("x", &x)?, dims("the hidden weights", hidden_weights)?);
        require!(steps > 0 && hidden > 0, "there are no steps or no hidden features");
        expect("the input weights", input_weights, &[features, gates * hidden])?;
        expect("the hidden weights", hidden_weights, &[hidden, gates * hidden])?;
        let backwards = call.choice("direction", &[("UNIDIRECTIONAL", false), ("REDIRECTIONAL", true)])?;
        Ok(Self {
            x: x.reshaped(&[steps * batch, features]),
            input_weights: input_weights.clone(),
            hidden_weights: hidden_weights.clone(),
            shape: [steps, batch, hidden],
            order: (0..steps).map(|step| if backwards { steps - 1 - step } else { step }).collect(),
        })
    }

    /// An LSTM whose input 1 holds the input weights above the hidden ones.
    fn joined(call: &Call) -> Result<Self> {
        let [x, weights] = call.first()?;
        let ([.., features], [rows, _]) = (dims::<3>("x", x)?, dims("w", weights)?);
        require!(features <= rows, "w {:?} is too small for x {:?}", weights.shape(), x.shape());
        Self::new(call, [x, &narrow(weights, 0, 0, features), &narrow(weights, 0, features, rows - features)], 4)
    }

    /// An input with one state for each sample, which is zero if it is absent.
    fn state(&self, call: &Call, index: usize) -> Result<Tensor> {
        match call.optional(index) {
            Some(state) => fit(call.op.inputs[index].name, state, &self.shape[1..]),
            None => expand(&call.input_or(index, 0.0), &self.shape[1..]),
        }
    }

    /// The states of each step in an input.
    fn states(&self, call: &Call, index: usize) -> Outputs {
        let [steps, batch, hidden] = self.shape;
        let states = fit(call.op.inputs[index].name, call.input(index)?, &self.shape)?;
        split_evenly(&states.reshaped(&[steps * batch, hidden]), 0, steps)
    }

    /// The states that each step began with.
    fn earlier_states(&self, call: &Call, initial: usize, index: usize) -> Outputs {
        let (mut states, mut earlier) = (self.states(call, index)?, self.state(call, initial)?);
        self.order.iter().for_each(|&step| std::mem::swap(&mut states[step], &mut earlier));
        Ok(states)
    }

    /// For each step, zeros for the samples that have ended. The client passes a scalar for no mask.
    fn masks(&self, call: &Call, index: usize) -> Outputs {
        match call.optional(index).filter(|mask| mask.dtype().is_float() || mask.len() > 1) {
            Some(mask) if !mask.dtype().is_float() => Err(super::lacks("sequence lengths, except as a mask")),
            Some(mask) if mask.rank() == 3 => self.states(call, index),
            _ => Ok(vec![Tensor::from_floats(&[], vec![1.0]); self.shape[0]]),
        }
    }

    /// For each step, the input's share of the gates, with the bias in input `bias`.
    fn input_gates(&self, call: &Call, bias: usize) -> Outputs {
        split_evenly(&biased(&product(&self.x, &self.input_weights, [false; 2])?, call, bias)?, 0, self.shape[0])
    }

    /// Joins the rows of all steps, which are given in the order in which they were taken.
    fn join<const N: usize>(&self, mut steps: Vec<[Tensor; N]>) -> Outputs {
        if self.order[0] != 0 {
            steps.reverse();
        }
        (0..N).map(|index| concat(&steps.iter().map(|step| &step[index]).collect::<Vec<_>>(), 0)).collect()
    }

    /// The gradients of both weights and of x, from those of the input's and the hidden state's shares of the gates.
    fn linear_grads(&self, of_input: &Tensor, of_hidden: &Tensor, earlier: &[Tensor]) -> Result<[Tensor; 3]> {
        Ok([
            product(&self.x, of_input, [true, false])?,
            product(&concat(&earlier.iter().collect::<Vec<_>>(), 0)?, of_hidden, [true, false])?,
            product(of_input, &self.input_weights, [false, true])?,
        ])
    }
}

fn biased(gates: &Tensor, call: &Call, bias: usize) -> Result<Tensor> {
    add(gates, &expand(&call.input_or(bias, 0.0), &gates.shape()[1..])?)
}

fn bias_grad(gates: &Tensor) -> Tensor {
    sum_to(gates, &gates.shape()[1..])
}

/// `new` where the mask is one, and `old` where it is zero.
fn masked(mask: &Tensor, new: &Tensor, old: &Tensor) -> Result<Tensor> {
    map([mask, new, old], |[mask, new, old]| mask * new + (1.0 - mask) * old)
}

/// Where the input, cell, forget and output gates lie. Each order is its own inverse.
fn lstm_gate_order(call: &Call) -> Result<[usize; 4]> {
    emulates!(!call.flag("use_peephole")?, "peepholes");
    call.choice("gate_order", &[("ijfo", [0, 1, 2, 3]), ("ifjo", [0, 2, 1, 3]), ("ifco", [0, 2, 1, 3])])
}

/// Input `bias` is followed by the mask and the two initial states.
fn lstm(call: &Call, layer: &Layer, bias: usize) -> Outputs {
    let (places, forget_bias) = (lstm_gate_order(call)?, call.float("forget_bias")?);
    let (inputs, masks) = (layer.input_gates(call, bias)?, layer.masks(call, bias + 1)?);
    let (mut h, mut c, mut steps) = (layer.state(call, bias + 2)?, layer.state(call, bias + 3)?, Vec::new());
    for &step in &layer.order {
        let gates = split_evenly(&add(&inputs[step], &product(&h, &layer.hidden_weights, [false; 2])?)?, 1, 4)?;
        let gate = |index: usize, shift: f32| map([&gates[places[index]]], |[x]| sigmoid(x + shift));
        let (i, f, o) = (gate(0, 0.0)?, gate(2, forget_bias)?, gate(3, 0.0)?);
        let j = map([&gates[places[1]]], |[x]| x.tanh())?;
        let cell = map([&f, &c, &i, &j], |[f, c, i, j]| f * c + i * j)?;
        let squashed = map([&cell], |[cell]| cell.tanh())?;
        (h, c) = (masked(&masks[step], &mul(&o, &squashed)?, &h)?, masked(&masks[step], &cell, &c)?);
        steps.push([mul(&h, &masks[step])?, h.clone(), c.clone(), i, j, f, o, squashed]);
    }
    Ok(layer.join(steps)?.iter().map(|output| output.reshaped(&layer.shape)).collect())
}

/// The gradients of both weights, the bias, x and the two initial states.
fn lstm_grad(call: &Call, layer: &Layer) -> Result<[Tensor; 6]> {
    let (places, masks, dy) = (lstm_gate_order(call)?, layer.masks(call, 16)?, layer.states(call, 8)?);
    let (earlier_h, earlier_c) = (layer.earlier_states(call, 4, 6)?, layer.earlier_states(call, 5, 7)?);
    let saved = (11..16).map(|index| layer.states(call, index)).collect::<Result<Vec<_>>>()?;
    let (mut dh, mut dc, mut steps) = (layer.state(call, 9)?, layer.state(call, 10)?, Vec::new());
    for &step in layer.order.iter().rev() {
        let (mask, [i, j, f, o, squashed]) = (&masks[step], std::array::from_fn(|index| &saved[index][step]));
        let hidden = map([&dh, &dy[step], mask], |[dh, dy, mask]| (dh + dy) * mask)?;
        let cell = map([&dc, mask, &hidden, o, squashed], |[dc, mask, dh, o, t]| dc * mask + dh * o * (1.0 - t * t))?;
        let through_sigmoid = |inputs| map(inputs, |[dy, other, gate]| dy * other * gate * (1.0 - gate));
        let gates = [
            through_sigmoid([&cell, j, i])?,
            map([&cell, i, j], |[dc, i, j]| dc * i * (1.0 - j * j))?,
            through_sigmoid([&cell, &earlier_c[step], f])?,
            through_sigmoid([&hidden, squashed, o])?,
        ];
        let gates = concat(&places.map(|place| &gates[place]), 1)?;
        dh = masked(mask, &product(&gates, &layer.hidden_weights, [false, true])?, &dh)?;
        dc = masked(mask, &mul(&cell, f)?, &dc)?;
        steps.push([gates]);
    }
    steps.reverse();
    let gates = &layer.join(steps)?[0];
    let [input_weights, hidden_weights, dx] = layer.linear_grads(gates, gates, &earlier_h)?;
    Ok([input_weights, hidden_weights, bias_grad(gates), dx, dh, dc])
}

/// Where the update, reset and new gates lie. Each order is its own inverse.
fn gru_gate_order(call: &Call) -> Result<[usize; 3]> {
    emulates!(call.flag("reset_after")?, "a reset before the matmul");
    call.choice("gate_order", &[("zrh", [0, 1, 2]), ("rzh", [1, 0, 2])])
}

fn gru(call: &Call) -> Outputs {
    let (layer, places) = (Layer::new(call, call.first()?, 3)?, gru_gate_order(call)?);
    emulates!(call.optional(5).is_none(), "sequence lengths in a GRU");
    let (inputs, mut h, mut steps) = (layer.input_gates(call, 3)?, layer.state(call, 6)?, Vec::new());
    for &step in &layer.order {
        let hidden = biased(&product(&h, &layer.hidden_weights, [false; 2])?, call, 4)?;
        let (input, hidden) = (split_evenly(&inputs[step], 1, 3)?, split_evenly(&hidden, 1, 3)?);
        let gate = |place: usize| map([&input[place], &hidden[place]], |[a, b]| sigmoid(a + b));
        let (update, reset) = (gate(places[0])?, gate(places[1])?);
        let new = map([&input[2], &reset, &hidden[2]], |[input, reset, hidden]| (input + reset * hidden).tanh())?;
        h = masked(&update, &h, &new)?;
        steps.push([h.clone(), h.clone(), update, reset, new, hidden[2].clone()]);
    }
    Ok(layer.join(steps)?.iter().map(|output| output.reshaped(&layer.shape)).collect())
}

fn gru_grad(call: &Call) -> Outputs {
    let (layer, places) = (Layer::new(call, call.first()?, 3)?, gru_gate_order(call)?);
    let (earlier, dy) = (layer.earlier_states(call, 4, 5)?, layer.states(call, 6)?);
    let saved = (8..12).map(|index| layer.states(call, index)).collect::<Result<Vec<_>>>()?;
    let (mut dh, mut steps) = (layer.state(call, 7)?, Vec::new());
    for &step in layer.order.iter().rev() {
        let [update, reset, new, hidden_new] = std::array::from_fn(|index| &saved[index][step]);
        let total = add(&dh, &dy[step])?;
        let of_new = map([&total, update, new], |[dh, z, new]| dh * (1.0 - z) * (1.0 - new * new))?;
        let of_update = map([&total, update, new, &earlier[step]], |[dh, z, new, h]| dh * (h - new) * z * (1.0 - z))?;
        let of_reset = map([&of_new, hidden_new, reset], |[grad, hidden, r]| grad * hidden * r * (1.0 - r))?;
        let gates = |last: &Tensor| concat(&places.map(|place| [&of_update, &of_reset, last][place]), 1);
        let (of_input, of_hidden) = (gates(&of_new)?, gates(&mul(&of_new, reset)?)?);
        dh = add(&product(&of_hidden, &layer.hidden_weights, [false, true])?, &mul(&total, update)?)?;
        steps.push([of_input, of_hidden]);
    }
    steps.reverse();
    let gates = layer.join(steps)?;
    let [input_weights, hidden_weights, dx] = layer.linear_grads(&gates[0], &gates[1], &earlier)?;
    Ok(vec![input_weights, hidden_weights, bias_grad(&gates[0]), bias_grad(&gates[1]), dx, dh])
}

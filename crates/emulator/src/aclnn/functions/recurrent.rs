//! The LSTM, with a kernel for each layer and direction, and its cell.

use super::elementwise::formula;
use super::movement::concat;
use super::prelude::*;
use super::reduce::sum_to;
use crate::kernels::Outputs;
use crate::kernels::activation::sigmoid;
use crate::kernels::lstm_sweep::{backward, forward};

const CELLS: Accepted = F16 | F32;

functions! {
    aclnnLSTM(
        x: In[CELLS], parameters: InList[CELLS], state: InList[CELLS], counts: Option<In>[I64], has_bias: bool,
        layers: i64, dropout: f64, training: bool, is_two_way: bool, batch_first: bool, out: Out[CELLS],
        last_h: Out[CELLS], last_c: Out[CELLS], i: Option<OutList>, g: Option<OutList>, f: Option<OutList>,
        o: Option<OutList>, h: Option<OutList>, c: Option<OutList>, tanh_c: Option<OutList>,
    ) |b| {
        check!(dropout == 0.0 || !training || layers == 1, "the emulator lacks dropout between an LSTM's layers");
        let network = Network::new(b, x, parameters, state, counts, layers, [has_bias, is_two_way, batch_first])?;
        let saved = [i, f, g, o, h, c, tanh_c].map(|list| list.filter(|_| training).unwrap_or_default());
        network.forward(saved, [out, last_h, last_c])
    };
    aclnnLstmBackward(
        x: In[CELLS], state: InList[CELLS], parameters: InList[CELLS], grad: Option<In>[CELLS],
        h_grad: Option<In>[CELLS], c_grad: Option<In>[CELLS], i: InList, g: InList, f: InList, o: InList, h: InList,
        c: InList, _tanh_c: InList, counts: Option<In>[I64], has_bias: bool, layers: i64, _dropout: f64,
        _training: bool, is_two_way: bool, batch_first: bool, _mask: Option<Bools>, dx: Out[CELLS], dh: Out[CELLS],
        dc: Out[CELLS], dparameters: OutList[CELLS],
    ) |b| {
        let network = Network::new(b, x, parameters, state, counts, layers, [has_bias, is_two_way, batch_first])?;
        network.backward([grad, h_grad, c_grad], [i, f, g, o, h, c], [dx, dh, dc], dparameters)
    };

    aclnnThnnFusedLstmCell(
        driven: In[CELLS], recurrent: In[CELLS], c: In[CELLS], input_bias: Option<In>[CELLS],
        hidden_bias: Option<In>[CELLS], new_h: Out[CELLS], new_c: Out[CELLS], gates: Out[CELLS],
    ) on Only910B |b| {
        let terms = [Some(recurrent), present(input_bias), present(hidden_bias)].map(|it| it.map(|it| b.dense(it)));
        let (driven, c) = (b.dense(driven), b.dense(c));
        let results = b.fused("ThnnFusedLstmCell", || {
            let sums = terms.iter().flatten().try_fold(driven.clone(), |sums, term| b.map("Add", &[&sums, term]))?;
            let [i, f, g, o] = four_gates(&sums, &c)?;
            let [i, f, o] = [i, f, o].map(|it| formula(b, "", [&it], |[sum]| sigmoid(sum)));
            let (i, f, g, o) = (i?, f?, b.map("Tanh", &[&g])?, o?);
            let c = formula(b, "", [&f, &c, &i, &g], |[f, c, i, g]| f * c + i * g)?;
            Ok(vec![formula(b, "", [&o, &c], |[o, c]| o * c.tanh())?, c, concat(b, &[i, f, g, o], 1)?])
        })?;
        b.give_all(&results, &[new_h, new_c, gates])
    };
    aclnnThnnFusedLstmCellBackward(
        h_grad: Option<In>[CELLS], c_grad: Option<In>[CELLS], c: In[CELLS], new_c: In[CELLS], gates: In[CELLS],
        has_bias: bool, dgates: Out[CELLS], dc: Out[CELLS], dbias: Option<Out>[CELLS],
    ) on Only910B |b| {
        let [dy, c_grad] = [h_grad, c_grad].map(|it| present(it).map_or(constant(0.0, c.dtype), |it| b.dense(it)));
        let (c, new_c, [i, f, g, o]) = (b.dense(c), b.dense(new_c), four_gates(&b.dense(gates), c)?);
        let results = b.fused("ThnnFusedLstmCellGrad", || {
            let cell = formula(b, "", [&o, &new_c, &dy, &c_grad], |[o, c, dy, dc]| {
                dc + dy * o * (1.0 - c.tanh().powi(2))
            })?;
            let slopes = [
                formula(b, "", [&cell, &g, &i], |[cell, g, i]| cell * g * i * (1.0 - i))?,
                formula(b, "", [&cell, &c, &f], |[cell, c, f]| cell * c * f * (1.0 - f))?,
                formula(b, "", [&cell, &i, &g], |[cell, i, g]| cell * i * (1.0 - g * g))?,
                formula(b, "", [&o, &new_c, &dy], |[o, c, dy]| dy * c.tanh() * o * (1.0 - o))?,
            ];
            let slopes = concat(b, &slopes, 1)?;
            let total = sum_to(b, &slopes, &gates.shape[1..])?;
            Ok(vec![slopes, b.map("Mul", &[&cell, &f])?, total])
        })?;
        b.give_wanted(&results, &[Some(dgates), Some(dc), dbias.filter(|_| has_bias)])
    };
}

fn four_gates(gates: &Value, c: &Value) -> Result<[Value; 4]> {
    let [batch, width] = dims("the cell's state", c)?;
    expect("the gates", gates, &[batch, 4 * width])?;
    Ok([0, 1, 2, 3].map(|gate| gates.narrowed(1, gate * width, width)))
}

/// A sweep is one layer in one direction. They are numbered as in PyTorch: by layer, and then by direction.
struct Network<'a> {
    b: &'a Builder,
    /// A row for each sequence at each time.
    x: Value,
    /// For each sweep both weights and, if there are any, both biases.
    parameters: Vec<&'a [Value]>,
    first_state: [&'a Value; 2],
    /// The sequences that are alive at each time.
    counts: Value,
    directions: usize,
    /// The shapes of a sweep's hidden state over all times, and at one.
    rows: [usize; 2],
    state: [usize; 2],
    batch_first: bool,
}

impl<'a> Network<'a> {
    fn new(
        b: &'a Builder,
        x: &Value,
        parameters: &'a [Value],
        state: &'a [Value],
        counts: Option<&Value>,
        layers: i64,
        [has_bias, is_two_way, batch_first]: [bool; 3],
    ) -> Result<Self> {
        let [h, c] = state else { return Err(invalid!("the emulator lacks an LSTM without a first state")) };
        let ([sweeps, batch, width], directions) = (dims("the state", h)?, 1 + usize::from(is_two_way));
        expect("the cell's state", c, &h.shape)?;
        let each = if has_bias { 4 } else { 2 };
        let are_complete =
            sizes(&[layers])?[0].checked_mul(directions) == Some(sweeps) && parameters.len() == each * sweeps;
        check!(are_complete && sweeps > 0, "each layer and direction needs a state and {each} parameters");
        let features = x.shape.last().copied().unwrap_or(0);
        check!(batch > 0 && x.rank() >= 2 && features > 0, "the input {x} does not fit the state");
        let rows = x.len() / features;
        let whole = || Value::host(Tensor::from_ints(&[rows / batch], vec![batch as i64; rows / batch]));
        Ok(Self {
            b,
            x: b.reshape(&by_time(x, batch_first), &[rows, features])?,
            parameters: parameters.chunks(each).collect(),
            first_state: [h, c],
            counts: present(counts).map_or_else(whole, Value::clone),
            directions,
            rows: [rows, width],
            state: [batch, width],
            batch_first,
        })
    }

    fn sweeps_of(&self, layer: usize) -> std::ops::Range<usize> {
        layer * self.directions..(layer + 1) * self.directions
    }

    fn state_of(&self, all: &Value, sweep: usize) -> Result<Value> {
        expect("a state", all, &self.first_state[0].shape)?;
        self.b.reshape(&all.narrowed(0, sweep, 1), &self.state)
    }

    /// Starts a sweep's kernel, in which each weight takes part in so many `products`.
    fn kernel(
        &self,
        (name, compute, products): (&'static str, fn(&Call, bool) -> Outputs, usize),
        sweep: usize,
        x: &Value,
    ) -> Result<Step<'a>> {
        let (own, [rows, width], is_reversed) = (self.parameters[sweep], self.rows, sweep % self.directions == 1);
        expect("the input weight", &own[0], &[4 * width, x.shape[1]])?;
        expect("the hidden weight", &own[1], &[4 * width, width])?;
        own[2..].iter().try_for_each(|bias| expect("a bias", bias, &[4 * width]))?;
        let zero = constant(0.0, x.dtype);
        let [h, c] = self.first_state.map(|all| self.state_of(all, sweep));
        let inputs = [x, &own[0], &own[1], own.get(2).unwrap_or(&zero), own.get(3).unwrap_or(&zero), &h?, &c?];
        let step = self.b.own(name, &inputs, move |call| compute(call, is_reversed)).input(&self.counts);
        Ok(step.flops(2 * products * rows * (own[0].len() + own[1].len())))
    }

    fn results(&self, step: Step, shapes: &[&[usize]]) -> Result<Vec<Value>> {
        step.result_list(&shapes.iter().map(|&shape| (self.x.dtype, shape)).collect::<Vec<_>>())
    }

    fn concat(&self, parts: &[Value], axis: usize) -> Result<Value> {
        if let [only] = parts { Ok(only.clone()) } else { concat(self.b, parts, axis) }
    }

    fn forward(&self, saved: [&[Value]; 7], [out, last_h, last_c]: [&Value; 3]) -> Result {
        let shapes = [[&self.rows[..]; 7].as_slice(), &[&self.state[..]; 2]].concat();
        let (b, mut x, mut sweeps) = (self.b, self.x.clone(), Vec::new());
        let result =
            |sweeps: &[Vec<Value>], index: usize| sweeps.iter().map(|it| it[index].clone()).collect::<Vec<_>>();
        for layer in 0..self.parameters.len() / self.directions {
            for sweep in self.sweeps_of(layer) {
                sweeps.push(self.results(self.kernel(("DynamicRNN", forward, 1), sweep, &x)?, &shapes)?);
            }
            x = self.concat(&result(&sweeps[self.sweeps_of(layer)], 4), 1)?;
        }
        b.give_reshaped(&x, &by_time(out, self.batch_first))?;
        for (sweep, results) in sweeps.iter().enumerate() {
            b.give_wanted(results, &saved.map(|list| list.get(sweep)))?;
        }
        b.give_reshaped(&self.concat(&result(&sweeps, 7), 0)?, last_h)?;
        b.give_reshaped(&self.concat(&result(&sweeps, 8), 0)?, last_c)
    }

    fn backward(
        &self,
        [grad, h_grad, c_grad]: [Option<&Value>; 3],
        saved: [&[Value]; 6],
        [dx, dh, dc]: [&Value; 3],
        dparameters: &[Value],
    ) -> Result {
        let (b, [rows, width], sweeps) = (self.b, self.rows, self.parameters.len());
        let each = self.parameters[0].len();
        let are_complete = saved.iter().all(|list| list.len() == sweeps) && dparameters.len() == each * sweeps;
        check!(are_complete, "each layer and direction needs its gates, and room for its gradients");
        let kept = |list: &[Value], sweep: usize| b.reshape(&list[sweep], &self.rows);
        let (zeros, shape) =
            (|shape: &[usize]| b.broadcast(&constant(0.0, self.x.dtype), shape), [rows, self.directions * width]);
        let mut grad = grad.map_or_else(|| zeros(&shape), |it| b.reshape(&by_time(it, self.batch_first), &shape))?;
        let mut dstate = [Vec::new(), Vec::new()];
        for layer in (0..sweeps / self.directions).rev() {
            let x = match layer.checked_sub(1).map(|below| self.sweeps_of(below)) {
                Some(below) => self.concat(&below.map(|it| kept(saved[4], it)).collect::<Result<Vec<_>>>()?, 1)?,
                None => self.x.clone(),
            };
            let mut terms = Vec::new();
            for sweep in self.sweeps_of(layer).rev() {
                let mut step = self.kernel(("DynamicRNNGrad", backward, 2), sweep, &x)?;
                step = step.input(&grad.narrowed(1, sweep % self.directions * width, width));
                for given in [h_grad, c_grad] {
                    step = step.input(&given.map_or_else(|| zeros(&self.state), |all| self.state_of(all, sweep))?);
                }
                for list in saved {
                    step = step.input(&kept(list, sweep)?);
                }
                let mut shapes = vec![&x.shape[..], &self.state, &self.state];
                shapes.extend(self.parameters[sweep].iter().map(|it| &it.shape[..]));
                let results = self.results(step, &shapes)?;
                b.give_all(&results[3..], &dparameters[each * sweep..][..each].iter().collect::<Vec<_>>())?;
                terms.push(results[0].clone());
                dstate.iter_mut().zip(&results[1..]).for_each(|(all, own)| all.insert(0, own.clone()));
            }
            grad = terms[1..].iter().try_fold(terms[0].clone(), |sum, term| b.map("Add", &[&sum, term]))?;
        }
        b.give_reshaped(&grad, &by_time(dx, self.batch_first))?;
        dstate.iter().zip([dh, dc]).try_for_each(|(all, out)| b.give_reshaped(&self.concat(all, 0)?, out))
    }
}

fn by_time(x: &Value, batch_first: bool) -> Value {
    if batch_first && x.rank() == 3 { x.swapped(0, 1) } else { x.clone() }
}

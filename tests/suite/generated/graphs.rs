//! Seeded graphs of the ops that kernels are generated for, in sizes that tiles do not divide and buffers do not hold.

use std::fmt::Write;

use fastrand::Rng;
use jumar::Graph;

const SIZES: [i64; 18] = [1, 1, 2, 3, 7, 16, 17, 32, 48, 49, 64, 100, 257, 768, 1003, 2560, 4096, 20_011];

struct Draft {
    random: Rng,
    dtype: &'static str,
    text: String,
    names: usize,
    /// The values so far that have the graph's full number of elements.
    values: Vec<(String, Vec<i64>)>,
}

/// The graph of a seed. Only a chip that `has_blocks` gets blocked feature maps.
pub fn graph(seed: u64, has_blocks: bool) -> Graph {
    let mut random = Rng::with_seed(seed);
    let dtype = ["f32", "bf16", "f16"][random.usize(..3)];
    let most = if seed.is_multiple_of(8) { 200_000 } else { 25_000 };
    let mut draft = Draft { random, dtype, text: "jir 1\n".into(), names: 0, values: Vec::new() };
    if seed % 5 == 4 {
        draft.residual_block(most, has_blocks);
    } else if seed % 10 == 3 {
        draft.padded_maps(has_blocks);
    } else if seed % 20 == 7 {
        draft.halved_and_doubled();
    } else {
        let rank = draft.random.usize(1..=4);
        let shape = draft.shape(rank, most);
        let x = draft.input(dtype, &shape);
        draft.values.push((x, shape));
        (0..draft.random.usize(2..9)).for_each(|_| draft.step());
        draft.output(&draft.values[draft.values.len() - 1].0.clone());
        (0..draft.random.usize(..9).saturating_sub(5)).for_each(|_| draft.unrelated());
    }
    draft.text.parse().unwrap_or_else(|fault| panic!("{fault}"))
}

impl Draft {
    fn shape(&mut self, rank: usize, most: i64) -> Vec<i64> {
        let shapes =
            std::iter::repeat_with(|| Vec::from_iter((0..rank).map(|_| SIZES[self.random.usize(..SIZES.len())])));
        shapes
            .into_iter()
            .find(|shape| shape.iter().fold(1, |all: i64, &size| all.saturating_mul(size)) <= most)
            .unwrap()
    }

    fn add<const N: usize>(&mut self, statement: String) -> [String; N] {
        let names = [(); N].map(|()| {
            self.names += 1;
            format!("%v{}", self.names)
        });
        _ = writeln!(self.text, "{} = {statement}", names.join(", "));
        names
    }

    fn op(&mut self, call: String) -> String {
        self.add::<1>(format!("aten.{call}"))[0].clone()
    }

    fn input(&mut self, dtype: &str, shape: &[i64]) -> String {
        self.add::<1>(format!("input : {dtype}{shape:?}"))[0].clone()
    }

    fn output(&mut self, value: &str) {
        self.names += 1;
        _ = writeln!(self.text, "output out{} = {value}", self.names);
    }

    fn pick(&mut self, words: &'static str) -> &'static str {
        self.random.choice(Vec::from_iter(words.split(' '))).unwrap()
    }

    /// An earlier value of this shape, or an input that is repeated along some axes, or stored in another order.
    fn beside(&mut self, shape: &[i64]) -> String {
        let alike = Vec::from_iter(self.values.iter().filter(|value| value.1 == shape).map(|value| value.0.clone()));
        match self.random.u8(..6) {
            0 | 1 => self.random.choice(alike).unwrap(),
            2 if shape.len() > 1 => {
                let turned = self.input(self.dtype, &[&shape[1..], &shape[..1]].concat());
                self.op(format!(
                    "permute({turned}, {:?})",
                    Vec::from_iter((0..shape.len()).map(|it| (it + shape.len() - 1) % shape.len()))
                ))
            }
            3 => {
                let wider =
                    self.input(self.dtype, &[&shape[..shape.len() - 1], &[shape[shape.len() - 1] + 5]].concat());
                self.op(format!("slice({wider}, -1, 3, -2)"))
            }
            _ => {
                let fewer = Vec::from_iter(shape.iter().map(|&size| if self.random.bool() { size } else { 1 }));
                self.input(self.dtype, &fewer)
            }
        }
    }

    fn step(&mut self) {
        let (x, mut shape) = self.values[self.values.len() - 1].clone();
        let (dtype, last, axis) = (self.dtype, vec![shape[shape.len() - 1]], self.random.usize(..shape.len()));
        let y = match self.random.u8(..20) {
            0 | 1 => {
                let op = self.pick("relu sigmoid tanh silu gelu neg abs hardswish leaky_relu hardtanh");
                self.op(format!("{op}({x})"))
            }
            2..=4 => {
                let (op, other) = (self.pick("add sub mul maximum silu_backward gelu_backward"), self.beside(&shape));
                self.op(format!("{op}({x}, {other})"))
            }
            5 => {
                let (tested, other, test) =
                    (self.input(dtype, &shape[axis..]), self.beside(&shape), self.pick("lt ge ne"));
                let mask = self.op(format!("{test}({tested}, 0.25)"));
                self.random.bool().then(|| self.output(&mask));
                self.op(format!("where({mask}, {x}, {other})"))
            }
            6 if self.random.bool() => {
                let (positive, exponent) = (self.op(format!("sigmoid({x})")), self.pick("0.5 -0.5 -1.0 2.0"));
                let shifted = self.op(format!("add({positive}, 1)"));
                self.op(format!("pow({shifted}, {exponent})"))
            }
            6 => {
                let wide = self.op(format!("_to_copy({x}, f32)"));
                let scaled = self.op(format!("mul({wide}, 0.3)"));
                self.op(format!("_to_copy({scaled}, {dtype})"))
            }
            7 => {
                let end = shape.len() - 1;
                shape.swap(axis, end);
                self.op(format!("transpose({x}, {axis}, -1)"))
            }
            8 | 9 => {
                let axes = Vec::from_iter((0..shape.len()).filter(|&other| other == axis || self.random.u8(..3) == 0));
                let op = self.pick("mean.dim mean.dim amax amin");
                let reduced = self.op(format!("{op}({x}, {axes:?}, true)"));
                let reduced = self.op(format!("mul({reduced}, 0.5)"));
                self.output(&reduced);
                if self.random.bool() { self.op(format!("sub({x}, {reduced})")) } else { self.op(format!("neg({x})")) }
            }
            10 => {
                let op = self.pick("_softmax _log_softmax");
                let y = self.op(format!("{op}({x}, {axis})"));
                if self.random.bool() { y } else { self.op(format!("{op}_backward_data({x}, {y}, {axis})")) }
            }
            11 if last[0] > 3 => {
                let (weight, bias, grad) =
                    (self.input(dtype, &last), self.input(dtype, &last), self.input(dtype, &shape));
                let noisy = self.op(format!("add({x}, {grad})"));
                let [y, mean, rstd] =
                    self.add(format!("aten.native_layer_norm({noisy}, {last:?}, {weight}, {bias}, 0.1)"));
                let given = format!("{y}, {noisy}, {last:?}, {mean}, {rstd}, {weight}, {bias}, [true, true, true]");
                let [dx, dw, db] = self.add(format!("aten.native_layer_norm_backward({given})"));
                [dw, db].iter().for_each(|gradient| self.output(gradient));
                dx
            }
            12 => self.add::<2>(format!("aten.native_dropout({x}, 0.25, true)"))[0].clone(),
            13 => {
                let (weight, skipped) = (self.input(dtype, &last), self.input(dtype, &shape));
                let sum = self.op(format!("add({x}, {skipped})"));
                let [y, rstd] = self.add(format!("aten._fused_rms_norm({sum}, {last:?}, {weight}, 0.1)"));
                if self.random.bool() {
                    let [dx, dw] = self.add(format!(
                        "aten._fused_rms_norm_backward({y}, {sum}, {last:?}, {rstd}, {weight}, [true, true])"
                    ));
                    self.output(&dw);
                    dx
                } else {
                    y
                }
            }
            14 if shape.len() == 2 && last[0] > 1 => {
                let (target, weight, logs) = (
                    self.input("i64", &shape[..1]),
                    self.input(dtype, &last),
                    self.op(format!("_log_softmax({x}, 1)")),
                );
                let (grad, total, ignored) =
                    (self.input(dtype, &shape[..1]), self.input(dtype, &[]), self.pick("-100 1"));
                let reduction = self.random.u8(..3);
                let given = format!(
                    "{logs}, {target}, {positive}, {reduction}, -100",
                    positive = self.op(format!("exp({weight})"))
                );
                let [loss, _] = self.add(format!("aten.nll_loss_forward({given})"));
                self.output(&loss);
                let dy =
                    self.op(format!("nll_loss_backward({grad}, {logs}, {target}, {weight}, 0, {ignored}, {total})"));
                if self.random.bool() { dy } else { self.op(format!("_log_softmax_backward_data({dy}, {logs}, 1)")) }
            }
            15 | 16 if shape.iter().product::<i64>() < 50_000 => {
                let mut other = shape.clone();
                other[axis] = SIZES[self.random.usize(..8)].min(2 * shape[axis]);
                shape[axis] += other[axis];
                let part = self.input(dtype, &other);
                let mut parts = [x, self.op(format!("neg({part})"))];
                self.random.shuffle(&mut parts);
                self.op(format!("cat([{}], {axis})", parts.join(", ")))
            }
            17 if last[0] % 2 == 0 => {
                let end = shape.len() - 1;
                shape = vec![1, shape[..end].iter().skip(1).product(), if end > 0 { shape[0] } else { 1 }, last[0]];
                let (heads, table) = (self.op(format!("view({x}, {shape:?})")), [1, shape[1], 1, last[0]]);
                let (cos, sin) = (self.input(dtype, &table), self.input(dtype, &table));
                self.add::<1>(format!("prim.rotary({heads}, {cos}, {sin}, 3)"))[0].clone()
            }
            18 if shape.iter().product::<i64>() < 50_000 => {
                let times = Vec::from_iter((0..shape.len()).map(|it| if it == axis { 3 } else { 1 }));
                shape[axis] *= 3;
                self.op(format!("repeat({x}, {times:?})"))
            }
            _ => {
                shape.splice(axis.., [shape[axis..].iter().product()]);
                self.op(format!("view({x}, {shape:?})"))
            }
        };
        (self.random.u8(..5) == 0).then(|| self.output(&y));
        self.values.push((y, shape));
    }

    /// A command that can share only a launch with the others.
    fn unrelated(&mut self) {
        let shape = self.shape(2, 5000);
        let x = self.input("f32", &shape);
        let call = if self.random.bool() { format!("_to_copy({x}, f16)") } else { format!("amax({x}, [0])") };
        let y = self.op(call);
        self.output(&y);
    }

    /// Feature maps that are padded, joined and cut, and the gradient of the padding.
    fn padded_maps(&mut self, has_blocks: bool) {
        let (dtype, format) = (self.dtype, if has_blocks { " @NC1HWC0" } else { "" });
        let [batch, blocks] = [(); 2].map(|()| self.random.i64(1..4));
        let [height, width] = [(); 2].map(|()| self.random.i64(4..20));
        let (amounts, mode) = ([(); 4].map(|()| self.random.i64(0..4)), self.pick("replication reflection"));
        let shape = [batch, 16 * blocks, height, width];
        let padded = [batch, 16 * blocks, height + amounts[2] + amounts[3], width + amounts[0] + amounts[1]];
        let [x, dy] = [shape, padded].map(|it| self.add::<1>(format!("input : {dtype}{it:?}{format}"))[0].clone());
        let active = self.op(format!("silu({x})"));
        let y = self.op(format!("{mode}_pad2d({active}, {amounts:?})"));
        let dz = self.op(format!("{mode}_pad2d_backward({dy}, {x}, {amounts:?})"));
        let dx = self.op(format!("silu_backward({dz}, {x})"));
        let (negated, axis) = (self.op(format!("neg({dy})")), self.random.usize(..4));
        let joined = self.op(format!("cat([{negated}, {dy}], {axis})"));
        let start = if axis == 1 { 16 } else { 1 };
        let part = self.op(format!("slice({joined}, {axis}, {start}, {})", start + padded[axis]));
        let part = self.op(format!("tanh({part})"));
        _ = writeln!(self.text, "output {y}{format}, {dx}{format}, {part}{format}");
        self.random.bool().then(|| self.output(&active));
    }

    /// A max pool's gradient, an upsampling and its gradient, all by two, and a counter.
    fn halved_and_doubled(&mut self) {
        let (dtype, axes) = (self.dtype, self.random.usize(2..=3));
        let mut small = vec![self.random.i64(1..3), self.random.i64(1..4), self.random.i64(1..4)];
        small.extend([self.random.i64(1..45), SIZES[self.random.usize(..12)]]);
        let large =
            Vec::from_iter(small.iter().enumerate().map(|(axis, &size)| if axis < 2 { size } else { 2 * size }));
        let (x, dy) = (self.input(dtype, &small), self.input(dtype, &large));
        let y = self.op(format!("upsample_trilinear3d({x}, {:?}, false)", &large[2..]));
        let dx = self.op(format!("upsample_trilinear3d_backward({dy}, {:?}, {small:?}, false)", &large[2..]));

        let [small, large] = [small, large].map(|shape| [&shape[..2], &shape[5 - axes..]].concat());
        let (maps, grad) = (self.input(dtype, &large), self.input(dtype, &small));
        let [pooled, indices] = self.add(format!("aten.max_pool{axes}d_with_indices({maps}, [2])"));
        let grad = self.op(format!("threshold_backward({grad}, {pooled}, 0.0)"));
        let given = format!("{grad}, {maps}, [2], [2], [0], [1], false, {indices}");
        let spread = self.op(format!("max_pool{axes}d_with_indices_backward({given})"));
        let counters = [1, -3].map(|step| (self.input("i64", &[]), step));
        let [up, down] = counters.map(|(counter, step)| self.op(format!("add({counter}, {step})")));
        [y, dx, spread, up, down].iter().for_each(|value| self.output(value));
    }

    /// A batch norm, perhaps a sum, and an activation, with their gradients.
    fn residual_block(&mut self, most: i64, has_blocks: bool) {
        let shapes = Vec::from_iter((0..50).map(|_| self.shape(4, most)));
        let shape = shapes.into_iter().find(|it| it[1] <= 100 && it[0] * it[2] * it[3] > 8).unwrap();
        let format = if has_blocks { " @NC1HWC0" } else { "" };
        let map = |draft: &mut Self| draft.add::<1>(format!("input : {}{shape:?}{format}", draft.dtype))[0].clone();
        let (x, [weight, bias, mean, variance]) = (map(self), [(); 4].map(|()| self.input("f32", &shape[1..2])));
        let given = format!("{x}, {weight}, {bias}, {mean}, {variance}, true, 0.1, 1e-5");
        let [mut y, saved_mean, invstd, new_mean, new_variance] =
            self.add(format!("aten._native_batch_norm_legit_functional({given})"));
        if self.random.bool() {
            let skipped = map(self);
            y = self.op(format!("add({y}, {skipped})"));
        }
        let activation = self.pick("silu gelu");
        let z = self.op(format!("{activation}({y})"));
        _ = writeln!(
            self.text,
            "output {z}{format}\noutput {new_mean} updates {mean}\noutput {new_variance} updates {variance}\nbackward:"
        );
        let dz = map(self);
        let dy = self.op(format!("{activation}_backward({dz}, {y})"));
        let given = format!("{dy}, {x}, {weight}, none, none, {saved_mean}, {invstd}, true, 1e-5, [true, true, true]");
        let [dx, dw, db] = self.add(format!("aten.native_batch_norm_backward({given})"));
        _ = writeln!(self.text, "output {dx}{format}, {dw}, {db}");
    }
}

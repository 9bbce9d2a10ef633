//! Writes a random graph as the text of a case.

use jumar::{DType, Graph, TensorType};

/// Sizes that fill no block, one block, and more than one.
const WIDTHS: [i64; 9] = [1, 3, 5, 16, 16, 17, 20, 32, 33];
const MOST_ELEMENTS: i64 = 4096;
/// Stands for the incoming gradient in a backward call.
const GRADIENT: &str = "%dy";

#[derive(Clone)]
struct Tensor {
    name: String,
    ty: TensorType,
}

impl std::fmt::Display for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "%{}", self.name)
    }
}

/// The backward op of a forward one.
struct Backward {
    gradient: TensorType,
    results: usize,
    call: String,
}

struct Generator {
    random: fastrand::Rng,
    dtype: DType,
    header: String,
    body: String,
    names: usize,
    /// The floating-point values so far.
    pool: Vec<Tensor>,
    inputs: Vec<Tensor>,
    tape: Vec<Backward>,
}

/// A graph whose floats are mostly of `dtype`. Its magnitudes stay near 1, so that tolerances mean something.
pub fn case(seed: u64, dtype: DType) -> String {
    let random = fastrand::Rng::with_seed(seed);
    let (header, body) = (String::new(), "jir 1\n".to_owned());
    let (pool, inputs, tape) = Default::default();
    let mut g = Generator { random, dtype, header, body, names: 0, pool, inputs, tape };
    g.fresh_tensor();
    for _ in 0..g.random.usize(2..10) {
        g.any_op();
    }
    g.outputs();
    if g.random.bool() {
        g.body += "backward:\n";
        while let Some(backward) = g.tape.pop() {
            let gradient = g.tensor_like(&backward.gradient);
            g.emit(backward.results, &backward.call.replace(GRADIENT, &gradient.to_string()));
            if g.random.u8(..3) == 0 {
                g.any_op();
            }
        }
        g.any_op();
        g.outputs();
    }
    g.header + &g.body
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn input(&mut self, kind: &str, ty: TensorType, range: Option<(f64, f64)>) -> Tensor {
        let input = Tensor { name: self.name(), ty };
        self.body += &format!("{input} = {kind} : {}\n", input.ty);
        if let Some((start, end)) = range {
            self.header += &format!("# range: {} {start:.3}..{end:.3}\n", input.name);
        } else {
            self.inputs.push(input.clone());
        }
        input
    }

    fn data(&mut self, ty: TensorType) -> Tensor {
        let kind = self.pick(&["input", "input", "transient", "parameter"]);
        let blocked = self.pick(jumar::Format::ALL);
        let is_blocked = self.random.u8(..6) == 0 && ty.rank() > 1 && blocked.takes_rank(ty.rank());
        let input = self.input(kind, if is_blocked { ty.with_format(blocked) } else { ty }, None);
        self.pool.push(input.clone());
        input
    }

    fn weight(&mut self, dtype: DType, shape: &[i64], fan_in: i64) -> Tensor {
        let bound = (3.0 / fan_in as f64).sqrt();
        let is_cast = dtype != DType::F32 && self.random.bool();
        let stored = TensorType::new(if is_cast { DType::F32 } else { dtype }, shape);
        let weight = self.input("parameter", stored, Some((-bound, bound)));
        let cast = is_cast.then(|| self.one(&format!("aten._to_copy({weight}, {})", dtype.short_name())));
        cast.flatten().unwrap_or(weight)
    }

    fn fresh_tensor(&mut self) -> Tensor {
        let [a, b] = [(); 2].map(|()| self.pick(&WIDTHS));
        let [n, h, w] = [self.random.i64(1..3), self.random.i64(1..7), self.random.i64(2..7)];
        let shapes = [&[a, b][..], &[n, a, b], &[n, a, h, w], &[n, a, h, w], &[n, 2, a, b], &[n, a, 2, h, 3]];
        let shape = self.pick(&shapes);
        self.data(TensorType::new(self.dtype, shape))
    }

    /// Mostly the newest value, so that chains form, and otherwise any, so that values are shared.
    fn operand(&mut self) -> Tensor {
        let newest = self.pool.len() - 1;
        let position = if self.random.u8(..3) > 0 { newest } else { self.random.usize(..=newest) };
        self.pool[position].clone()
    }

    fn tensor_like(&mut self, ty: &TensorType) -> Tensor {
        let is_alike = |tensor: &&Tensor| (tensor.ty.dtype, &tensor.ty.shape) == (ty.dtype, &ty.shape);
        let alike: Vec<_> = self.pool.iter().filter(is_alike).cloned().collect();
        match self.random.u8(..4) {
            1.. if !alike.is_empty() => self.pick(&alike),
            _ => self.data(ty.with_dtype(ty.dtype)),
        }
    }

    /// Adds a statement, unless the op refuses its arguments or a result is too large.
    fn emit(&mut self, results: usize, call: &str) -> Option<Vec<Tensor>> {
        let names: Vec<_> = (0..results).map(|_| self.name()).collect();
        let list = names.iter().map(|name| format!("%{name}")).collect::<Vec<_>>().join(", ");
        let statement = format!("{list} = {call}\n");
        let graph: Graph = format!("{}{statement}output {list}", self.body).parse().ok()?;
        let types = graph.outputs().iter().rev().take(results).rev().map(|output| graph.ty(output.value).clone());
        let tensors: Vec<_> = names.into_iter().zip(types).map(|(name, ty)| Tensor { name, ty }).collect();
        if tensors.iter().any(|tensor| tensor.ty.numel() > 2 * MOST_ELEMENTS) {
            return None;
        }
        self.body += &statement;
        // The first result goes in last, as the newest. A norm's statistics can be huge, so they stay out.
        let usable = if call.contains("norm") && !call.contains("backward") { &tensors[..1] } else { &tensors };
        self.pool.extend(usable.iter().rev().filter(|it| it.ty.dtype.is_float() && it.ty.numel() > 0).cloned());
        Some(tensors)
    }

    fn one(&mut self, call: &str) -> Option<Tensor> {
        self.emit(1, call)?.pop()
    }

    fn record(&mut self, result: &Tensor, results: usize, call: String) {
        self.tape.push(Backward { gradient: result.ty.clone(), results, call });
    }

    fn any_op(&mut self) {
        let kinds = [
            Self::activation,
            Self::activation,
            Self::arithmetic,
            Self::arithmetic,
            Self::permutation,
            Self::permutation,
            Self::reshape,
            Self::pieces,
            Self::reduction,
            Self::linear,
            Self::product,
            Self::convolution,
            Self::convolution,
            Self::norm,
            Self::window,
        ];
        for _ in 0..10 {
            let x = if self.random.u8(..12) == 0 { self.fresh_tensor() } else { self.operand() };
            if self.pick(&kinds)(self, x).is_some() {
                return;
            }
        }
    }

    fn axis(&mut self, x: &Tensor) -> Option<usize> {
        self.random.choice(0..x.ty.rank())
    }

    fn activation(&mut self, x: Tensor) -> Option<()> {
        let other_dtype = if x.ty.dtype == DType::F32 { self.dtype } else { DType::F32 }.short_name();
        let (axis, factor) = (self.axis(&x).unwrap_or(0), self.pick(&[1.0, -1.0, 0.5, 0.0]));
        let (forward, backward) = self.pick(&[
            ("relu(X)", "threshold_backward(%dy, Y, 0)"),
            ("relu(X)", "threshold_backward(%dy, Y, 0)"),
            ("sigmoid(X)", "sigmoid_backward(%dy, Y)"),
            ("tanh(X)", "tanh_backward(%dy, Y)"),
            ("gelu(X)", "gelu_backward(%dy, X)"),
            ("silu(X)", "silu_backward(%dy, X)"),
            ("hardtanh(X, 0, 6)", "hardtanh_backward(%dy, X, 0, 6)"),
            ("clamp(X, 0.25, 0.75)", "mul(%dy, Y)"),
            ("cos(X)", "mul(%dy, X)"),
            ("neg(X)", "neg(%dy)"),
            ("add(X, F)", "clone(%dy)"),
            ("mul(X, F)", "mul(%dy, F)"),
            ("_to_copy(X, D)", "mul(%dy, X)"),
            ("_to_copy(X, D)", "add(%dy, X)"),
            ("_softmax(X, A)", "_softmax_backward_data(%dy, Y, A)"),
            ("_softmax(X, -1)", "_softmax_backward_data(%dy, Y, -1)"),
            ("_log_softmax(X, -1)", "_log_softmax_backward_data(%dy, Y, -1)"),
            ("ones_like(X)", "mul(%dy, Y)"),
        ]);
        let fill = |call: &str| {
            let call = call.replace('X', &x.to_string()).replace('A', &axis.to_string());
            format!("aten.{}", call.replace('F', &format!("{factor:?}")).replace('D', other_dtype))
        };
        let y = self.one(&fill(forward))?;
        self.record(&y, 1, fill(backward).replace('Y', &y.to_string()));
        Some(())
    }

    fn arithmetic(&mut self, x: Tensor) -> Option<()> {
        let mut shape = x.ty.shape.to_vec();
        if self.random.u8(..3) == 0 {
            shape.iter_mut().for_each(|size| *size = if self.random.bool() { 1 } else { *size });
            shape.drain(..self.random.usize(..=shape.len()));
        }
        let other = self.tensor_like(&x.ty.with_shape(&shape));
        let call = match self.pick(&["add", "add", "add", "sub", "mul", "mul", "maximum", "div", "where"]) {
            "div" => format!("aten.div({x}, {})", self.input("input", x.ty.with_shape(shape), Some((0.5, 2.0)))),
            "where" => {
                let condition = self.input("input", TensorType::new(DType::Bool, shape), Some((0.0, 2.0)));
                format!("aten.where({condition}, {x}, {other})")
            }
            op if self.random.bool() => format!("aten.{op}({other}, {x})"),
            op => format!("aten.{op}({x}, {other})"),
        };
        self.one(&call).map(drop)
    }

    fn permutation(&mut self, x: Tensor) -> Option<()> {
        let mut order: Vec<_> = (0..x.ty.rank() as i64).collect();
        let start = self.axis(&x)?;
        self.random.shuffle(&mut order[start.saturating_sub(1)..]);
        let y = self.one(&format!("aten.permute({x}, {order:?})"))?;
        self.record(&y, 1, format!("aten.permute(%dy, {:?})", jumar::ir::shape::inverse(&order)));
        Some(())
    }

    fn reshape(&mut self, x: Tensor) -> Option<()> {
        let (mut shape, axis) = (x.ty.shape.to_vec(), self.axis(&x)?);
        match self.random.u8(..4) {
            0 | 1 if axis > 0 => shape[axis - 1] *= shape.remove(axis),
            _ if shape.len() > 4 => return None,
            _ => {
                let factor = self.pick(&[1, 2, 3, 16]);
                shape[axis] /= factor;
                shape.insert(axis + usize::from(self.random.bool()), factor);
            }
        }
        let y = self.one(&format!("aten.view({x}, {shape:?})"))?;
        self.record(&y, 1, format!("aten.view(%dy, {:?})", x.ty.shape));
        Some(())
    }

    fn pieces(&mut self, x: Tensor) -> Option<()> {
        let (axis, shape) = (self.axis(&x)?, &x.ty.shape);
        let size = shape[axis];
        let cut = if size > 16 && self.random.bool() { 16 } else { self.random.i64(0..size) };
        match self.random.u8(..5) {
            0 => {
                let other = self.tensor_like(&x.ty);
                self.one(&format!("aten.cat([{x}, {other}], {axis})"))?;
            }
            1 => drop(self.emit(2, &format!("aten.split_with_sizes({x}, [{cut}, {}], {axis})", size - cut))?),
            2 => {
                let grown: Vec<_> = shape.iter().map(|&size| if size == 1 { 3 } else { size }).collect();
                self.one(&format!("aten.expand({x}, {grown:?})"))?;
            }
            _ => {
                let (start, end) = if self.random.bool() { (cut, size) } else { (0, cut.max(1)) };
                let y = self.one(&format!("aten.slice({x}, {axis}, {start}, {end})"))?;
                self.record(&y, 1, format!("aten.slice_backward(%dy, {shape:?}, {axis}, {start}, {end}, 1)"));
            }
        }
        Some(())
    }

    fn reduction(&mut self, x: Tensor) -> Option<()> {
        let always = self.axis(&x)?;
        let axes: Vec<_> = (0..x.ty.rank()).filter(|&axis| axis == always || self.random.bool()).collect();
        let (op, keep) = (self.pick(&["sum.dim_IntList", "mean.dim", "amax"]), self.random.bool());
        let y = self.one(&format!("aten.{op}({x}, {axes:?}, {keep})"))?;
        if op.starts_with("sum") {
            self.scale_down(&y, x.ty.numel() / y.ty.numel());
        }
        Some(())
    }

    /// Keeps a sum of `terms` near 1.
    fn scale_down(&mut self, sum: &Tensor, terms: i64) {
        if terms > 4 {
            self.pool.retain(|tensor| tensor.name != sum.name);
            self.one(&format!("aten.div({sum}, {terms})"));
        }
    }

    fn linear(&mut self, x: Tensor) -> Option<()> {
        let (dtype, (&width, batch)) = (x.ty.dtype, x.ty.shape.split_last()?);
        let outputs = self.pick(&WIDTHS);
        let (weight, bias) = (self.weight(dtype, &[outputs, width], width), self.weight(dtype, &[outputs], 3));
        let (rows, transposed) =
            (self.one(&format!("aten.view({x}, [-1, {width}])"))?, self.one(&format!("aten.t({weight})"))?);
        let biased = self.random.bool();
        let y = self.one(&if biased {
            format!("aten.addmm({bias}, {rows}, {transposed})")
        } else {
            format!("aten.mm({rows}, {transposed})")
        })?;
        self.record(&y, 1, format!("aten.mm(%dy, {weight})"));
        self.record(&y, 2, format!("aten.matmul_backward(%dy, {rows}, {transposed}, [false, true])"));
        self.record(&y, 1, "aten.sum.dim_IntList(%dy, [0], true)".to_owned());
        self.one(&format!("aten.view({y}, {:?})", [batch, &[outputs]].concat())).map(drop)
    }

    fn product(&mut self, x: Tensor) -> Option<()> {
        let other = self.tensor_like(&x.ty);
        let flipped = self.one(&format!("aten.transpose({other}, -1, -2)"))?;
        let (left, right) = if self.random.bool() { (x, flipped) } else { (flipped, x) };
        let y = self.one(&format!("aten.matmul({left}, {right})"))?;
        self.scale_down(&y, *left.ty.shape.last()?);
        Some(())
    }

    fn convolution(&mut self, x: Tensor) -> Option<()> {
        let spatial = x.ty.rank().checked_sub(2).filter(|axes| (2..=3).contains(axes))?;
        let (channels, edge, transposed) = (x.ty.shape[1], self.pick(&[1, 1, 3, 2]), self.random.u8(..5) == 0);
        let groups = self.pick(&[1, 1, 1, channels, 2 - channels % 2]);
        let outputs = if groups == 1 { self.pick(&WIDTHS) } else { channels };
        let sides = if transposed { [channels, outputs / groups] } else { [outputs, channels / groups] };
        let fan_in = channels / groups * i64::pow(edge, spatial as u32);
        let weight = self.weight(x.ty.dtype, &[&sides[..], &vec![edge; spatial]].concat(), fan_in);
        let bias = self.random.bool().then(|| self.weight(x.ty.dtype, &[outputs], 3).to_string());
        let [stride, padding, dilation, extra] =
            [self.random.i64(1..3), edge / 2, 1, 0].map(|each| vec![each; spatial]);
        let settings = format!("{stride:?}, {padding:?}, {dilation:?}, {transposed}, {extra:?}, {groups}");
        let mask = [true, self.random.bool(), bias.is_some()];
        let y = self.one(&format!("aten.convolution({x}, {weight}, {}, {settings})", bias.unwrap_or("none".into())))?;
        self.record(&y, 3, format!("aten.convolution_backward(%dy, {x}, {weight}, [{outputs}], {settings}, {mask:?})"));
        Some(())
    }

    fn norm(&mut self, x: Tensor) -> Option<()> {
        // A wide epsilon, because a constant operand would otherwise have its rounding magnified.
        const EPSILON: f64 = 0.1;
        const ALL: &str = "[true, true, true]";
        let is_batch = self.random.bool();
        let width = *if is_batch { x.ty.shape.get(1) } else { x.ty.shape.last() }?;
        let vector = TensorType::new(if is_batch { DType::F32 } else { x.ty.dtype }, [width]);
        let [weight, bias] = [(); 2].map(|()| self.input("parameter", vector.clone(), Some((0.5, 1.0))));
        if !is_batch {
            let [y, mean, rstd] =
                &self.emit(3, &format!("aten.native_layer_norm({x}, [{width}], {weight}, {bias}, {EPSILON})"))?[..]
            else {
                return None;
            };
            self.record(
                y,
                3,
                format!(
                    "aten.native_layer_norm_backward(%dy, {x}, [{width}], {mean}, {rstd}, {weight}, {bias}, {ALL})"
                ),
            );
            return Some(());
        }
        let [old_mean, old_var] = [(); 2].map(|()| self.input("input", vector.clone(), Some((0.5, 1.0))));
        let call = format!(
            "aten._native_batch_norm_legit_functional({x}, {weight}, {bias}, {old_mean}, {old_var}, true, 0.1, {EPSILON})"
        );
        let [y, mean, invstd, new_mean, new_var] = &self.emit(5, &call)?[..] else { return None };
        self.body += &format!("output {new_mean} updates {old_mean}\noutput {new_var} updates {old_var}\n");
        self.record(y, 3, format!("aten.native_batch_norm_backward(%dy, {x}, {weight}, {new_mean}, {new_var}, {mean}, {invstd}, true, {EPSILON}, {ALL})"));
        Some(())
    }

    fn window(&mut self, x: Tensor) -> Option<()> {
        let (y, backward) = match self.random.u8(..4) {
            0 => {
                let [y, indices] = &self.emit(2, &format!("aten.max_pool2d_with_indices({x}, [2, 2], [2, 2])"))?[..]
                else {
                    return None;
                };
                (
                    y.clone(),
                    format!(
                        "aten.max_pool2d_with_indices_backward(%dy, {x}, [2, 2], [2, 2], [0, 0], [1, 1], false, {indices})"
                    ),
                )
            }
            1 => (
                self.one(&format!("aten.avg_pool2d({x}, [2, 2], [1, 1])"))?,
                format!("aten.avg_pool2d_backward(%dy, {x}, [2, 2], [1, 1], [0, 0], false, true, none)"),
            ),
            2 => (
                self.one(&format!("aten.constant_pad_nd({x}, [1, 2], 0.5)"))?,
                "aten.constant_pad_nd(%dy, [-1, -2])".into(),
            ),
            _ => (
                self.one(&format!("aten.upsample_nearest2d({x}, [4, 6])"))?,
                format!("aten.upsample_nearest2d_backward(%dy, [4, 6], {:?})", x.ty.shape),
            ),
        };
        self.record(&y, 1, backward);
        Some(())
    }

    /// Delivers the newest value and some others. Any of them may overwrite an input, or be asked for blocked.
    fn outputs(&mut self) {
        let newest = self.pool.len() - 1;
        for position in 0..=newest {
            let value = self.pool[position].clone();
            let is_unread =
                self.body.matches(&format!("{value},")).count() + self.body.matches(&format!("{value})")).count() == 0;
            if position < newest && self.random.u8(..8) >= if is_unread { 6 } else { 1 } {
                continue;
            }
            let is_alike = |input: &Tensor| (input.ty.dtype, &input.ty.shape) == (value.ty.dtype, &value.ty.shape);
            let (updated, format) = (self.inputs.iter().position(is_alike), self.pick(jumar::Format::ALL));
            let manner = match (self.random.u8(..6), updated) {
                (0 | 1, Some(input)) => format!(" updates {}", self.inputs.remove(input)),
                (2, _) if value.ty.rank() > 1 && format.takes_rank(value.ty.rank()) => format!(" @{format}"),
                _ => String::new(),
            };
            let name = self.name();
            self.body += &format!("output out_{name} = {value}{manner}\n");
        }
    }
}

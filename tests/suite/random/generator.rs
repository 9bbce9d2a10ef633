//! Writes a random graph as the text of a case.

use jumar::{DType, Graph, TensorType};

/// Sizes that fill no block, one block, and more than one.
pub(super) const WIDTHS: [i64; 9] = [1, 3, 5, 16, 16, 17, 20, 32, 33];
const MOST_ELEMENTS: i64 = 4096;
/// Stands for the incoming gradient in a backward call.
const GRADIENT: &str = "%dy";

#[derive(Clone)]
pub(super) struct Tensor {
    pub name: String,
    pub ty: TensorType,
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

pub(super) struct Generator {
    pub random: fastrand::Rng,
    pub dtype: DType,
    header: String,
    pub body: String,
    names: usize,
    /// The floating-point values so far.
    pub pool: Vec<Tensor>,
    inputs: Vec<Tensor>,
    tape: Vec<Backward>,
}

/// A graph whose floats are mostly of `dtype`. Its magnitudes stay near 1, so that tolerances mean something.
pub fn case(seed: u64, dtype: DType) -> String {
    let mut g = Generator::new(seed, dtype);
    g.fresh_tensor();
    for _ in 0..g.random.usize(2..10) {
        g.any_op();
    }
    g.outputs();
    if g.random.bool() {
        g.body += "backward:\n";
        while g.backward_step().is_some() {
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
    pub fn new(seed: u64, dtype: DType) -> Self {
        let (random, body) = (fastrand::Rng::with_seed(seed), "jir 1\n".to_owned());
        let (header, pool, inputs, tape) = Default::default();
        Self { random, dtype, header, body, names: 0, pool, inputs, tape }
    }

    /// Adds the backward op of the latest forward one that has yet to get its own, and says whether it was accepted.
    pub fn backward_step(&mut self) -> Option<bool> {
        let backward = self.tape.pop()?;
        let gradient = self.tensor_like(&backward.gradient);
        let results = self.emit(backward.results, &backward.call.replace(GRADIENT, &gradient.to_string()));
        if let Some([sum]) = results.as_deref().filter(|_| backward.call.starts_with("aten.sum")) {
            self.scale_down(sum, gradient.ty.numel() / sum.ty.numel());
        }
        // The gradient of a bias or a gain sums terms of either sign, whose rounding grows as the root of their number.
        for sum in results.iter().flatten().skip(1).filter(|it| it.ty.rank() == 1 && it.ty.numel() > 0) {
            self.scale_down(sum, (gradient.ty.numel() / sum.ty.numel()).isqrt());
        }
        Some(results.is_some())
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    pub fn input(&mut self, kind: &str, ty: TensorType, range: Option<(f64, f64)>) -> Tensor {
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

    pub fn weight(&mut self, dtype: DType, shape: &[i64], fan_in: i64) -> Tensor {
        let bound = (3.0 / fan_in as f64).sqrt();
        let is_cast = dtype != DType::F32 && self.random.bool();
        let stored = TensorType::new(if is_cast { DType::F32 } else { dtype }, shape);
        let weight = self.input("parameter", stored, Some((-bound, bound)));
        let cast = is_cast.then(|| self.one(&format!("aten._to_copy({weight}, {})", dtype.short_name())));
        cast.flatten().unwrap_or(weight)
    }

    pub fn fresh_tensor(&mut self) -> Tensor {
        let [a, b] = [(); 2].map(|()| self.pick(&WIDTHS));
        let [n, h, w] = [self.random.i64(1..3), self.random.i64(1..7), self.random.i64(2..7)];
        let shapes = [&[a, b][..], &[n, a, b], &[n, a, h, w], &[n, a, h, w], &[n, 2, a, b], &[n, a, 2, h, 3]];
        let shape = self.pick(&shapes);
        self.data(TensorType::new(self.dtype, shape))
    }

    /// Mostly the newest value, so that chains form, and otherwise any, so that values are shared.
    pub fn operand(&mut self) -> Tensor {
        let newest = self.pool.len() - 1;
        let position = if self.random.u8(..3) > 0 { newest } else { self.random.usize(..=newest) };
        self.pool[position].clone()
    }

    pub fn tensor_like(&mut self, ty: &TensorType) -> Tensor {
        let is_alike = |tensor: &&Tensor| (tensor.ty.dtype, &tensor.ty.shape) == (ty.dtype, &ty.shape);
        let alike: Vec<_> = self.pool.iter().filter(is_alike).cloned().collect();
        match self.random.u8(..4) {
            1.. if !alike.is_empty() => self.pick(&alike),
            _ => self.data(ty.with_dtype(ty.dtype)),
        }
    }

    /// Adds a statement, unless the op refuses its arguments or a result is too large.
    pub fn emit(&mut self, results: usize, call: &str) -> Option<Vec<Tensor>> {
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
        // The first result goes in last, as the newest. Statistics can be huge, so they stay out.
        let has_statistics = call.contains("norm") || call.contains("attention");
        let usable = if has_statistics && !call.contains("backward") { &tensors[..1] } else { &tensors };
        self.pool.extend(usable.iter().rev().filter(|it| it.ty.dtype.is_float() && it.ty.numel() > 0).cloned());
        Some(tensors)
    }

    pub fn one(&mut self, call: &str) -> Option<Tensor> {
        self.emit(1, call)?.pop()
    }

    pub fn record(&mut self, result: &Tensor, results: usize, call: String) {
        self.tape.push(Backward { gradient: result.ty.clone(), results, call });
    }

    pub fn axis(&mut self, x: &Tensor) -> Option<usize> {
        self.random.choice(0..x.ty.rank())
    }

    /// Keeps a sum of `terms` near 1.
    pub fn scale_down(&mut self, sum: &Tensor, terms: i64) {
        if terms > 4 {
            self.pool.retain(|tensor| tensor.name != sum.name);
            self.one(&format!("aten.div({sum}, {terms})"));
        }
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

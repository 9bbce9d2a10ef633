//! Writes a graph as `.jir` text.

use std::fmt::{self, Display, Formatter};

use rustc_hash::{FxHashMap, FxHashSet};

use super::JIR_VERSION;
use super::lexer::is_word_char;
use crate::arg::Arg;
use crate::graph::{Graph, Node, NodeId, Output, Stage, Value};
use crate::op::Family;
use crate::types::Format;

impl Display for Graph {
    /// The alternate form, `{:#}`, leaves out source lines and modules.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let printer = Printer { graph: self, names: self.value_names() };
        writeln!(f, "jir {JIR_VERSION}")?;
        let mut stage = Stage::Forward;
        let mut enter = |f: &mut Formatter<'_>, next: Stage| {
            if std::mem::replace(&mut stage, next) == next { Ok(()) } else { writeln!(f, "{}:", next.name()) }
        };
        let mut outputs = self.outputs().iter().peekable();
        for (id, node) in self.nodes() {
            // The outputs of a stage close it, as far as their order allows.
            let is_due = |output: &&Output| {
                output.stage < node.stage && [output.value].into_iter().chain(output.updates).all(|v| v.node() < id)
            };
            while let Some(output) = outputs.next_if(is_due) {
                enter(f, output.stage)?;
                printer.output(f, output)?;
            }
            enter(f, node.stage)?;
            printer.node(f, id, node)?;
        }
        for output in outputs {
            enter(f, output.stage)?;
            printer.output(f, output)?;
        }
        Ok(())
    }
}

impl Graph {
    /// The name of each result of each node in this graph's text, without its `%`.
    ///
    /// Nodes that share an origin are numbered, but for the last, which holds what the user named. Inputs keep theirs.
    pub fn value_names(&self) -> Vec<Vec<String>> {
        let wished = |value: Value| {
            let node = self.producer(value);
            let origin = node.result_origin(value.position());
            let own = origin.names().get(value.position()).filter(|_| origin.names().len() == node.types.len());
            own.filter(|name| !name.is_empty()).map_or(origin.name(), String::as_str)
        };
        let values = || self.nodes().flat_map(|(id, _)| self.results(id));
        let owners: FxHashMap<&str, Value> =
            values().chain(self.inputs().iter().copied()).map(|v| (wished(v), v)).collect();
        let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
        let mut numbered = FxHashSet::default();
        let mut name = |value: Value| {
            let wish = wished(value);
            if owners[wish] == value {
                return wish.to_owned();
            }
            let count = counts.entry(wish).or_default();
            loop {
                *count += 1;
                let candidate = format!("{wish}.{count}");
                if !owners.contains_key(candidate.as_str()) && numbered.insert(candidate.clone()) {
                    return candidate;
                }
            }
        };
        self.nodes().map(|(id, _)| self.results(id).map(&mut name).collect()).collect()
    }
}

struct Printer<'g> {
    graph: &'g Graph,
    names: Vec<Vec<String>>,
}

impl Printer<'_> {
    fn node(&self, f: &mut Formatter<'_>, id: NodeId, node: &Node) -> fmt::Result {
        write!(f, "{} = {}", joined(self.graph.results(id).map(|result| self.value(result))), node.op())?;
        if node.family() != Family::Input {
            write!(f, "({})", joined(self.args(node)))?;
        }
        if node.family() != Family::Constant {
            write!(f, " : {}", joined(&node.types))?;
        }
        if node.origin.is_recomputed() {
            f.write_str(" recomputed")?;
        }
        if !f.alternate() {
            node.origin.printed_source().iter().try_for_each(|source| write!(f, " at {}", quoted(source)))?;
            node.origin.module().iter().try_for_each(|module| write!(f, " in {}", quoted(module)))?;
        }
        writeln!(f)
    }

    /// Leading tensors go by position and the rest by name. Defaults are left out.
    fn args(&self, node: &Node) -> impl Iterator<Item = String> {
        let mut by_position = true;
        node.op().params().iter().zip(node.args()).filter_map(move |(param, arg)| {
            let is_default = param.default.as_ref() == Some(&arg);
            by_position &= !is_default && (param.is_tensor() || node.family() == Family::Constant);
            let text = (!is_default).then(|| self.arg(&arg))?;
            Some(if by_position { text } else { format!("{}={text}", param.name) })
        })
    }

    fn arg(&self, arg: &Arg) -> String {
        match arg {
            Arg::None => "none".to_owned(),
            Arg::Value(value) => self.value(*value),
            Arg::Values(values) => format!("[{}]", joined(values.iter().map(|&value| self.arg(&value.into())))),
            Arg::Literal(literal) => literal.to_string(),
            Arg::Scalar(scalar) => scalar.to_string(),
            Arg::Ints(ints) => format!("[{}]", joined(ints)),
            Arg::Scalars(scalars) => format!("[{}]", joined(scalars)),
            Arg::Str(text) => quoted(text),
            Arg::DType(dtype) => dtype.short_name().to_owned(),
            Arg::Body(body) => {
                let text = format!("{:#}", body.graph());
                format!("{{\n{}}}", String::from_iter(text.lines().skip(1).flat_map(|line| ["    ", line, "\n"])))
            }
        }
    }

    fn output(&self, f: &mut Formatter<'_>, output: &Output) -> fmt::Result {
        f.write_str("output ")?;
        if output.name != self.name(output.value) {
            write!(f, "{} = ", word_or_quoted(&output.name))?;
        }
        f.write_str(&self.value(output.value))?;
        match output.updates {
            Some(input) => writeln!(f, " updates {}", self.value(input)),
            None if output.format != Format::Plain => writeln!(f, " @{}", output.format),
            None => writeln!(f),
        }
    }

    fn value(&self, value: Value) -> String {
        format!("%{}", word_or_quoted(self.name(value)))
    }

    fn name(&self, value: Value) -> &str {
        &self.names[value.node().index()][value.position()]
    }
}

fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn word_or_quoted(text: &str) -> String {
    if !text.is_empty() && text.chars().all(is_word_char) { text.to_owned() } else { quoted(text) }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r"))
}

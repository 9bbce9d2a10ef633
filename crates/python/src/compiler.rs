//! Compiling a graph, and what Python may ask of the result.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use jumar::{Chip, Graph, Pipeline, Report, Stage, Target, ir, passes};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::buffers::Buffers;
use crate::builder::Builder;
use crate::runtime::Device;
use crate::{LoweringError, error};

/// A pipeline and a target.
#[pyclass(frozen)]
#[derive(Clone)]
pub struct Compiler {
    pipeline: Pipeline,
    target: Target,
}

#[pymethods]
impl Compiler {
    #[new]
    fn new(
        device: Option<&Device>,
        soc: Option<&str>,
        interface: Option<&str>,
        allow_float16: bool,
        optimize: bool,
        without: Vec<String>,
        generate_kernels: bool,
    ) -> PyResult<Self> {
        let asked = chip(soc)?;
        let installed = device.map(|device| device.0.target()).filter(|own| asked.is_none_or(|chip| chip == own.chip));
        let mut target = installed.unwrap_or_else(|| Target::new(asked.unwrap_or_default()));
        let forced = interface.map(str::parse).transpose().map_err(value_error)?;
        target.interface = forced.or(target.interface);
        target.allow_float16 = allow_float16;
        target.generate_kernels &= generate_kernels;
        let fewer = without.iter().try_fold(Pipeline::default(), |pipeline, pass| pipeline.without(pass));
        let fewer = fewer.map_err(value_error)?;
        Ok(Self { pipeline: if optimize { fewer } else { Pipeline::unoptimized() }, target })
    }

    /// Whether `index_copy` writes only its part of a tensor.
    #[getter]
    fn writes_in_part(&self) -> bool {
        self.target.offers(ir::Interface::Aclnn)
    }

    /// Takes the builder's graph, and leaves it empty. The second program prepares what the first needs of the
    /// `frozen` inputs: its outputs are inputs of the first.
    fn compile(
        &self,
        py: Python<'_>,
        builder: &mut Builder,
        frozen: HashSet<String>,
    ) -> PyResult<(Program, Option<Program>)> {
        let source = std::mem::take(&mut builder.0).finish();
        let is_frozen = |&position: &usize| frozen.contains(source.producer(source.inputs()[position]).origin.name());
        let frozen = Vec::from_iter((0..source.inputs().len()).filter(is_frozen));
        let compiled = py.detach(|| self.pipeline.compile_frozen(&source, &self.target, &frozen));
        let (program, preparation) = compiled.map_err(|fault| compile_error(&fault))?;
        let preparation =
            preparation.map(|program| Program { source: program.graph().clone(), program, compiler: self.clone() });
        Ok((Program { source, program, compiler: self.clone() }, preparation))
    }
}

pub(crate) fn chip(soc: Option<&str>) -> PyResult<Option<Chip>> {
    soc.map(str::parse).transpose().map_err(value_error)
}

fn value_error(fault: impl ToString) -> PyErr {
    PyValueError::new_err(fault.to_string())
}

fn compile_error(fault: &passes::Error) -> PyErr {
    let passes::Error::Unsupported(nodes) = fault else { return error(fault) };
    let named = nodes.iter().map(|node| {
        let name = if let ir::Error::Node { name, .. } = node { name.clone() } else { String::new() };
        (name, node.cause().to_string())
    });
    LoweringError::new_err((fault.to_string(), named.collect::<Vec<_>>()))
}

/// A compiled program with the graph that it came from.
#[pyclass(frozen)]
pub struct Program {
    source: Graph,
    compiler: Compiler,
    pub(crate) program: jumar::Program,
}

#[pymethods]
impl Program {
    #[getter]
    fn saved_bytes(&self) -> u64 {
        self.program.saved_bytes()
    }

    #[getter]
    fn constant_bytes(&self) -> u64 {
        self.program.constant_bytes()
    }

    fn scratch_bytes(&self, backward: bool) -> u64 {
        self.program.stage(stage(backward)).scratch_bytes
    }

    /// The names of the inputs that a stage touches, in the order in which it takes their addresses.
    fn inputs(&self, backward: bool) -> Vec<&str> {
        let graph = self.program.graph();
        let name = |position: usize| graph.producer(graph.inputs()[position]).origin.name();
        Buffers::of(&self.program, stage(backward)).inputs.into_iter().map(name).collect()
    }

    /// The names of the outputs that a stage writes to memory of their own, in the same sense.
    fn outputs(&self, backward: bool) -> Vec<&str> {
        let name = |position: usize| self.source.outputs()[position].name.as_str();
        Buffers::of(&self.program, stage(backward)).outputs.into_iter().map(name).collect()
    }

    /// The name and the size of every output.
    fn output_bytes(&self) -> Vec<(&str, u64)> {
        let graph = self.program.graph();
        graph.outputs().iter().map(|output| (output.name.as_str(), graph.ty(output.value).bytes())).collect()
    }

    /// A hash of what it computes, without the sizes of the inputs that it does not read.
    fn fingerprint(&self) -> u64 {
        let (graph, mut hasher) = (self.program.graph(), DefaultHasher::new());
        for (id, node) in graph.nodes().filter(|(_, node)| node.family() != ir::Family::Input) {
            (id, &node.call, &node.types).hash(&mut hasher);
        }
        graph.outputs().iter().for_each(|output| output.value.hash(&mut hasher));
        hasher.finish()
    }

    fn report_text(&self) -> String {
        Report::new(&self.program).to_string()
    }

    fn warnings(&self) -> Vec<String> {
        self.program.graph().warnings().to_vec()
    }

    fn report_json(&self) -> PyResult<String> {
        serde_json::to_string(&Report::new(&self.program)).map_err(error)
    }

    fn chrome_trace(&self) -> String {
        Report::new(&self.program).chrome_trace()
    }

    fn explain(&self, py: Python<'_>, title: &str) -> PyResult<String> {
        let Compiler { pipeline, target } = &self.compiler;
        py.detach(|| jumar::explain(&self.source, target, pipeline, title)).map_err(error)
    }

    fn source_text(&self) -> String {
        self.source.to_string()
    }

    fn compiled_text(&self) -> String {
        self.program.graph().to_string()
    }
}

pub(crate) fn stage(backward: bool) -> Stage {
    if backward { Stage::Backward } else { Stage::Forward }
}

//! Makes graphs of the samples in the vendor ops' definitions. `tensors.txt` explains their form.

use std::collections::HashSet;

use jumar_ir::{DType, Format, Graph, Op};

const TENSORS: &str = include_str!("tensors.txt");
/// Gives the usual feature maps a depth.
const WITH_DEPTH: [(&str, &str); 2] = [("[2,18,6,6]", "[2,18,2,3,6]"), ("[2,32,4,4]", "[2,32,4,4,2]")];
/// Leaves them no padding.
const WITH_WHOLE_BLOCKS: (&str, &str) = ("[2,18,", "[2,32,");

/// A few statements in one dtype, with the declarations of the tensors that they read.
pub(super) struct Sample {
    /// The statements, on one line, with `T` for the dtype.
    pub title: String,
    pub dtype: DType,
    text: String,
}

/// The shortest come first, so that each command is tested among as few others as can be.
pub(super) fn all() -> Vec<Sample> {
    let declarations: Vec<_> =
        TENSORS.lines().filter_map(|line| Some((line.split_once(" = input :")?.0, line))).collect();
    let (mut samples, mut seen) = (Vec::new(), HashSet::new());
    for declared in Op::all().into_iter().flat_map(Op::samples) {
        for title in alternatives(declared.statements) {
            let text = graph_text(&title, &declarations);
            for &dtype in declared.dtypes.iter().filter(|&&dtype| seen.insert((title.clone(), dtype))) {
                samples.push(Sample { title: title.clone(), dtype, text: text.replace('T', dtype.short_name()) });
            }
        }
    }
    samples.sort_by_key(|sample| sample.title.len());
    samples
}

/// One line for each choice of a word from each pair of braces.
fn alternatives(line: &str) -> Vec<String> {
    let Some((head, (words, tail))) = line.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?)))
    else {
        return vec![line.to_owned()];
    };
    words.split(',').flat_map(|word| alternatives(&format!("{head}{word}{tail}"))).collect()
}

fn graph_text(line: &str, declarations: &[(&str, &str)]) -> String {
    let is_read = |name: &str| line.split([' ', ',', '(', ')', '[', ']']).any(|word| word == name);
    let inputs = declarations.iter().filter(|(name, _)| is_read(name)).map(|(_, text)| text.to_string());
    let named = |text: &str| if text.starts_with('%') { text.to_owned() } else { format!("%result = {text}") };
    let statements: Vec<_> = inputs.chain(line.split("; ").map(named)).collect();
    let results = statements.last().and_then(|last| last.split(" = ").next()).unwrap_or_default();
    format!("jir 1\n{}\noutput {}", statements.join("\n"), results.replace(", _", ""))
}

impl Sample {
    /// Graphs that may draw the sample's ops into `format`, the most telling first. There are none if the ops refuse
    /// the dtype.
    pub fn graphs(&self, format: Format) -> impl Iterator<Item = Graph> {
        let mut padded = self.text.clone();
        if matches!(format, Format::Ndc1hwc0 | Format::FractalZ3d) && !padded.contains("%volume") {
            padded = WITH_DEPTH.iter().fold(padded, |text, (flat, deep)| text.replace(flat, deep));
        }
        // An op that dirties padding is blocked only where nothing needs it clean, as an output does.
        let whole = Some(padded.replace(WITH_WHOLE_BLOCKS.0, WITH_WHOLE_BLOCKS.1));
        let whole = whole.filter(|whole| *whole != padded && matches!(format, Format::Nc1hwc0 | Format::Ndc1hwc0));
        [padded].into_iter().chain(whole).filter_map(move |text| {
            let plain = Graph::parse(&text, "sample").ok()?;
            if format == Format::Plain { Some(plain) } else { in_format(&plain, format) }
        })
    }
}

/// The same graph with every input and output in `format` that can be, which draws its ops into that format if they
/// have it. `None` if none can be.
fn in_format(graph: &Graph, format: Format) -> Option<Graph> {
    let fits = |ty: &jumar_ir::TensorType| {
        ty.rank() > 1 && format.takes_rank(ty.rank()) && (ty.dtype.is_float() || ty.dtype == DType::I32)
    };
    let blocked = |line: &str| {
        let name = line.strip_prefix("output %").or_else(|| line.split_once(" = input :")?.0.strip_prefix('%'))?;
        let output = graph.outputs().iter().find(|output| output.name == name).map(|output| output.value);
        let input = graph.inputs().iter().copied().find(|&input| graph.producer(input).origin.name() == name);
        fits(graph.ty(output.or(input)?)).then(|| format!("{line} @{format}\n"))
    };
    let plain = graph.to_string();
    let text: String = plain.lines().map(|line| blocked(line).unwrap_or_else(|| format!("{line}\n"))).collect();
    (text != plain).then(|| Graph::parse(&text, "sample").ok())?
}

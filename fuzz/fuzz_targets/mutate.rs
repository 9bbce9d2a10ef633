//! Changes one word of a graph for another of its kind, or adds a call. Most such edits still parse, and so reach the shape rules and
//! the passes, which edits of single bytes seldom do.

use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;
use jumar_ir::{DType, Dialect, Format, Op, ParamKind};

const NUMBERS: &str = "0 0 1 1 -1 -2 2 3 5 16 17 255 256 65536 2147483648 1099511627776 4611686018427387904 \
    9223372036854775807 -9223372036854775808 0.5 -0.0 1e300 nan inf none";

static OPS: LazyLock<Vec<Op>> = LazyLock::new(Op::all);

pub fn edited(text: &str, random: &mut Rng) -> Option<String> {
    let words = words(text);
    let values: Vec<_> = words.iter().map(|at| &text[at.clone()]).filter(|word| word.starts_with('%')).collect();
    if random.u8(..4) == 0 {
        return Some(format!("{text}\n{}", new_call(&values, random)?));
    }
    let at = random.choice(&words)?.clone();
    let word = &text[at.clone()];
    let replacement = if word.starts_with('%') {
        random.choice(values)?.to_owned()
    } else if DType::from_name(word).is_some() {
        random.choice(DType::ALL)?.short_name().to_owned()
    } else if Format::from_name(word).is_some() {
        random.choice(Format::ALL)?.to_string()
    } else if let Ok(op) = Op::find(word) {
        let alike: Vec<_> = OPS.iter().filter(|other| other.params().len().abs_diff(op.params().len()) <= 1).collect();
        random.choice(alike)?.to_string()
    } else if let Ok(flag) = word.parse::<bool>() {
        (!flag).to_string()
    } else if word == "none" || word.parse::<f64>().is_ok() {
        let number = random.choice(NUMBERS.split_whitespace().collect::<Vec<_>>())?;
        match random.u8(..8) {
            0 => format!("{word}, {number}"),
            1 => return Some([&text[..at.start], text[at.end..].trim_start_matches([',', ' '])].concat()),
            // Sizes must often agree, so change them all.
            2 | 3 => {
                return Some(replaced(text, words.iter().skip(2).filter(|at| text[(*at).clone()] == *word), number));
            }
            _ => number.to_owned(),
        }
    } else {
        return None;
    };
    Some(replaced(text, [&at].into_iter(), &replacement))
}

/// A statement that calls any op with arguments of the right kinds, and one that outputs its results.
fn new_call(values: &[&str], random: &mut Rng) -> Option<String> {
    let op = *random.choice(OPS.iter())?;
    let mut args = Vec::new();
    for param in op.params() {
        if param.default.is_some() && random.u8(..3) > 0 {
            continue;
        }
        let (count, int) = (random.usize(1..5), random.i8(-1..4).to_string());
        let (value, flag) = (random.choice(values)?.to_string(), random.bool().to_string());
        let list = |item: &str| format!("[{}]", vec![item; count].join(", "));
        let arg = match param.kind {
            ParamKind::Tensors | ParamKind::Indices => list(&value),
            _ if param.is_tensor() => value,
            ParamKind::Bool => flag,
            ParamKind::Bools => list(&flag),
            ParamKind::Ints | ParamKind::Floats => list(&int),
            ParamKind::DType => random.choice(DType::ALL)?.short_name().to_owned(),
            ParamKind::Str => {
                format!("{:?}", random.choice(["tanh", "floor", "sum", "amax", "edge", "NCHW", "FRACTAL_NZ"])?)
            }
            _ => int,
        };
        args.push(format!("{}={arg}", param.name));
    }
    let count = random.choice([1, 1, 1, 2, 3])?;
    let results = (0..count).map(|position| format!("%n{}_{position}", values.len())).collect::<Vec<_>>().join(", ");
    let types = if op.dialect() == Dialect::Aten {
        String::new()
    } else {
        format!(" : {}", vec!["f16[2,18,6,6]"; count].join(", "))
    };
    Some(format!("{results} = {op}({}){types}\noutput {results}", args.join(", ")))
}

fn replaced<'a>(text: &str, places: impl DoubleEndedIterator<Item = &'a Range<usize>>, replacement: &str) -> String {
    let mut text = text.to_owned();
    places.rev().for_each(|at| text.replace_range(at.clone(), replacement));
    text
}

fn words(text: &str) -> Vec<Range<usize>> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"%._-".contains(c)).filter(|word| !word.is_empty());
    let start = |word: &str| word.as_ptr() as usize - text.as_ptr() as usize;
    words.map(|word| start(word)..start(word) + word.len()).collect()
}

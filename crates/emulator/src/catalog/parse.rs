//! Reads the catalog's text.

use std::collections::HashMap;

use super::{Arity, Attr, AttrSpec, Condition, CoreKernel, Family, Layout, Op, Pattern, Row, Slot};
use crate::tensor::DType;

pub(super) fn ops(text: &'static str) -> Option<HashMap<&'static str, Op>> {
    // The first paragraph explains the form.
    text.split("\n\n").skip(1).map(|entry| op(entry).map(|op| (op.name, op))).collect()
}

fn op(entry: &'static str) -> Option<Op> {
    let mut lines = entry.lines();
    let mut op = Op { name: lines.next()?, public: true, ..Op::default() };
    for line in lines {
        let mut words = line.split_whitespace();
        match words.next()? {
            "private" => op.public = false,
            "in" => op.inputs = words.map(slot).collect::<Option<_>>()?,
            "out" => op.outputs = words.map(slot).collect::<Option<_>>()?,
            "attrs" => op.attrs = words.map(attr).collect::<Option<_>>()?,
            "cpu" => op.cpu = Some(words.map(dtypes).collect::<Option<_>>()?),
            chips => {
                for (letter, family) in [('A', Family::Ascend910), ('B', Family::Ascend910B)] {
                    if chips.contains(letter) {
                        core(op.cores[family as usize].get_or_insert_default(), words.clone())?;
                    }
                }
            }
        }
    }
    Some(op)
}

fn dtypes(list: &str) -> Option<Vec<DType>> {
    list.split(',').filter(|name| *name != "_").map(DType::from_name).collect()
}

fn slot(word: &'static str) -> Option<Slot> {
    let (name, list) = word.split_once(':')?;
    let arity = match name.chars().last()? {
        '?' => Arity::Optional,
        '*' => Arity::Dynamic,
        _ => Arity::Required,
    };
    Some(Slot { name: name.trim_end_matches(['?', '*']), arity, dtypes: dtypes(list)? })
}

fn attr(word: &'static str) -> Option<AttrSpec> {
    let (name, rest) = word.split_once(':')?;
    let (kind, text) = rest.split_once('=').map_or((rest, None), |(kind, text)| (kind, Some(text)));
    let list = text.unwrap_or("[]");
    let default = match kind {
        "Bool" => Attr::Bool(text == Some("true")),
        "Int" => Attr::Int(text.unwrap_or("0").parse().ok()?),
        "Float" => Attr::Float(text.unwrap_or("0").parse().ok()?),
        "String" => Attr::String(text.unwrap_or_default().to_owned()),
        "Type" => Attr::Type(text.and_then(DType::from_name).unwrap_or(DType::Float32)),
        "ListBool" => Attr::Bools(serde_json::from_str(list).ok()?),
        "ListInt" => Attr::Ints(serde_json::from_str(list).ok()?),
        "ListFloat" => Attr::Floats(serde_json::from_str(list).ok()?),
        "ListListInt" => Attr::IntLists(serde_json::from_str(list).ok()?),
        _ => return None,
    };
    Some(AttrSpec { name, default, required: text.is_none() })
}

fn core<'a>(kernel: &mut CoreKernel, mut words: impl Iterator<Item = &'a str>) -> Option<()> {
    match words.next()? {
        "rewritten" => kernel.is_rewritten = true,
        "unbacked" => kernel.is_unbacked = true,
        "agnostic" => kernel.pattern = Some(Pattern::Agnostic),
        "broadcast" => kernel.pattern = Some(Pattern::Broadcast),
        "reduce" => kernel.pattern = Some(Pattern::Reduce),
        "selector" => kernel.pattern = Some(Pattern::Selector),
        "twin" => kernel.twin_rows.extend(rows(Condition::Always, words.next()?, words)?),
        "tiled" => kernel.rows.extend(rows(Condition::Tiled, words.next()?, words)?),
        "untiled" => kernel.rows.extend(rows(Condition::Untiled, words.next()?, words)?),
        layouts => kernel.rows.extend(rows(Condition::Always, layouts, words)?),
    }
    Some(())
}

fn rows<'a>(condition: Condition, layouts: &str, signatures: impl Iterator<Item = &'a str>) -> Option<Vec<Row>> {
    let layouts: Vec<_> = layouts.split(',').map(layout).collect::<Option<_>>()?;
    let row = |signature: &str| {
        // A single dtype stands for every slot.
        let dtypes = signature.split(',').cycle().map(DType::from_name);
        Row { cells: dtypes.zip(&layouts).map(|(dtype, layout)| dtype.zip(*layout)).collect(), condition }
    };
    Some(signatures.map(row).collect())
}

fn layout(name: &str) -> Option<Option<Layout>> {
    Some(match name {
        "_" => None,
        "ND" => Some(Layout::Plain),
        "5HD" => Some(Layout::Nc1hwc0),
        "6HD" => Some(Layout::Ndc1hwc0),
        "FZ" => Some(Layout::FractalZ),
        "FZ3D" => Some(Layout::FractalZ3d),
        "NZ" => Some(Layout::FractalNz),
        "*" => Some(Layout::Any),
        _ => return None,
    })
}

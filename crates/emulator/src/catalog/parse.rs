//! Reads the catalog's text.

use std::collections::HashMap;

use super::{Arity, Attr, AttrSpec, Condition, CoreKernel, Family, Layout, Op, Pattern, Row, Slot};
use crate::tensor::DType;

type Result<T> = std::result::Result<T, String>;

pub(super) fn ops(text: &'static str) -> Result<HashMap<&'static str, Op>> {
    let (mut ops, mut latest) = (HashMap::new(), None);
    // The first paragraph explains the form.
    let lines = (1..).zip(text.lines()).skip_while(|(_, line)| !line.is_empty());
    for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
        let read = if line.starts_with(' ') {
            let op = latest.and_then(|name| ops.get_mut(name));
            op.map_or_else(|| Err("a row must follow the name of an op type".into()), |op| add_line(op, line))
        } else if line.contains(' ') {
            Err("expected the name of an op type, or an indented row".into())
        } else {
            latest = Some(line);
            let twin = ops.insert(line, Op { name: line, public: true, ..Op::default() });
            twin.map_or(Ok(()), |_| Err(format!("{line} is listed twice")))
        };
        read.map_err(|fault| format!("ops.txt:{number}: {fault}"))?;
    }
    Ok(ops)
}

fn add_line(op: &mut Op, line: &'static str) -> Result<()> {
    let (mut words, slots) = (line.split_whitespace(), op.inputs.len() + op.outputs.len());
    match words.next().unwrap_or_default() {
        "private" => op.public = false,
        "in" => op.inputs = words.map(slot).collect::<Result<_>>()?,
        "out" => op.outputs = words.map(slot).collect::<Result<_>>()?,
        "attrs" => {
            let attr = |word| attr(word).ok_or_else(|| format!("`{word}` is not `name:type=default`"));
            op.attrs = words.map(attr).collect::<Result<_>>()?;
        }
        "cpu" => op.cpu = Some(one_for_each(slots, "lists of dtypes", words.map(dtypes))?),
        chips @ ("A" | "B" | "AB") => {
            for (letter, family) in [('A', Family::Ascend910), ('B', Family::Ascend910B)] {
                if chips.contains(letter) {
                    core(op.cores[family as usize].get_or_insert_default(), slots, words.clone())?;
                }
            }
        }
        other => return Err(format!("unknown row `{other}`; expected in, out, attrs, private, A, B, AB or cpu")),
    }
    Ok(())
}

fn one_for_each<T>(slots: usize, what: &str, cells: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let cells = cells.collect::<Result<Vec<_>>>()?;
    let count = cells.len();
    if count == slots { Ok(cells) } else { Err(format!("{count} {what} are given, for {slots} inputs and outputs")) }
}

fn dtype(name: &str) -> Result<Option<DType>> {
    match name {
        "_" => Ok(None),
        _ => DType::from_name(name).map(Some).ok_or_else(|| format!("unknown dtype `{name}`")),
    }
}

fn dtypes(list: &str) -> Result<Vec<DType>> {
    list.split(',').filter_map(|name| dtype(name).transpose()).collect()
}

fn slot(word: &'static str) -> Result<Slot> {
    let (name, list) = word.split_once(':').ok_or_else(|| format!("`{word}` is not `name:dtypes`"))?;
    let arity = match name.chars().last() {
        Some('?') => Arity::Optional,
        Some('*') => Arity::Dynamic,
        _ => Arity::Required,
    };
    Ok(Slot { name: name.trim_end_matches(['?', '*']), arity, dtypes: dtypes(list)? })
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

fn core<'a>(kernel: &mut CoreKernel, slots: usize, mut words: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut next = || words.next().ok_or("expected a rule, or layouts and dtypes");
    match next()? {
        "rewritten" => kernel.is_rewritten = true,
        "unbacked" => kernel.is_unbacked = true,
        "agnostic" => kernel.pattern = Some(Pattern::Agnostic),
        "broadcast" => kernel.pattern = Some(Pattern::Broadcast),
        "reduce" => kernel.pattern = Some(Pattern::Reduce),
        "selector" => kernel.pattern = Some(Pattern::Selector),
        "twin" => kernel.twin_rows.extend(rows(Condition::Always, slots, next()?, words)?),
        "tiled" => kernel.rows.extend(rows(Condition::Tiled, slots, next()?, words)?),
        "untiled" => kernel.rows.extend(rows(Condition::Untiled, slots, next()?, words)?),
        layouts => kernel.rows.extend(rows(Condition::Always, slots, layouts, words)?),
    }
    Ok(())
}

fn rows<'a>(
    condition: Condition,
    slots: usize,
    layouts: &str,
    signatures: impl Iterator<Item = &'a str>,
) -> Result<Vec<Row>> {
    let layouts = one_for_each(slots, "layouts", layouts.split(',').map(layout))?;
    let row = |signature: &str| {
        // A single dtype stands for every slot.
        let dtypes = if signature.contains(',') {
            one_for_each(slots, "dtypes", signature.split(',').map(dtype))?
        } else {
            vec![dtype(signature)?; slots]
        };
        Ok(Row {
            cells: dtypes.into_iter().zip(&layouts).map(|(dtype, layout)| dtype.zip(*layout)).collect(),
            condition,
        })
    };
    signatures.map(row).collect()
}

fn layout(name: &str) -> Result<Option<Layout>> {
    Ok(match name {
        "_" => None,
        "ND" => Some(Layout::Plain),
        "5HD" => Some(Layout::Nc1hwc0),
        "6HD" => Some(Layout::Ndc1hwc0),
        "FZ" => Some(Layout::FractalZ),
        "FZ3D" => Some(Layout::FractalZ3d),
        "NZ" => Some(Layout::FractalNz),
        "*" => Some(Layout::Any),
        _ => return Err(format!("unknown layout `{name}`; expected ND, 5HD, 6HD, FZ, FZ3D, NZ, * or _")),
    })
}

#[cfg(test)]
mod tests {
    use super::super::OPS;
    use crate::kernels::Kernel;

    #[test]
    fn every_entry_is_well_formed_and_has_a_kernel() {
        let without: Vec<_> = OPS.keys().filter(|name| Kernel::find(name).is_none()).collect();
        assert!(without.is_empty(), "{without:?}");
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        let after_abs = [
            ("  C *,* f16", "unknown row `C`"),
            ("  A ND,NHWC f16", "unknown layout `NHWC`"),
            ("  A ND f16", "1 layouts are given, for 2 inputs and outputs"),
            ("  A ND,ND f16,f16,f16", "3 dtypes are given"),
            ("  A ND,ND f61", "unknown dtype `f61`"),
            ("  cpu f16", "1 lists of dtypes are given"),
            ("  attrs alpha:Real", "`alpha:Real` is not"),
            ("A ND,ND f16", "expected the name of an op type"),
            ("Abs", "Abs is listed twice"),
        ];
        for (line, expected) in after_abs {
            let fault = super::ops(format!("The form.\n\nAbs\n  in x:f16\n  out y:f16\n{line}").leak()).unwrap_err();
            assert!(fault.starts_with(&format!("ops.txt:6: {expected}")), "{fault}");
        }
    }
}

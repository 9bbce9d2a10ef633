//! The tables of cost by op type and by command.

use std::collections::BTreeMap;

use super::compiled::{Compiled, Launch};
use super::html::{ROWS_SHOWN, Text, search_link, share, shortened, table};
use crate::report::readable_bytes;

pub(super) fn op_types(compiled: &Compiled<'_>) -> String {
    let mut sums: BTreeMap<&str, (usize, u64, f64)> = BTreeMap::new();
    for Launch { cost, .. } in compiled.step() {
        let (count, bytes, ms) = sums.entry(cost.op).or_default();
        (*count, *bytes, *ms) = (*count + 1, bytes.saturating_add(cost.bytes), *ms + cost.modelled_ms);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|(_, left), (_, right)| right.2.total_cmp(&left.2));
    let row = |(op, (count, bytes, ms)): (&str, (usize, u64, f64))| {
        let label = if op == "group" { "group (generated kernels)" } else { op };
        let link = search_link(&format!("op:{op}"), Text(label));
        [link, count.to_string(), readable_bytes(bytes), share(ms, compiled.report.step.modelled_ms)]
    };
    table(["Op type", "Launches", "Moves", "Modelled ms"], 1, ROWS_SHOWN, sums.into_iter().map(row))
}

/// Commands that are alike share a row.
pub(super) fn commands(compiled: &Compiled<'_>) -> String {
    let mut alike: BTreeMap<_, (&Launch<'_>, usize)> = BTreeMap::new();
    compiled.step().for_each(|launch| alike.entry(&launch.cost.listing).or_insert((launch, 0)).1 += 1);
    let mut alike: Vec<_> = alike.into_values().collect();
    alike.sort_by(|(left, _), (right, _)| right.cost.modelled_ms.total_cmp(&left.cost.modelled_ms));
    let row = |(Launch { command, cost, .. }, count): (&Launch<'_>, usize)| {
        let engine = if cost.is_on_ai_cpu { " on the AI CPU" } else { "" };
        let listing = format!("<code>{}</code>{engine}", Text(shortened(&cost.listing, 240)));
        let ms = format!("{:.3}", cost.modelled_ms);
        [compiled.link(command.node), listing, count.to_string(), readable_bytes(cost.bytes), ms]
    };
    let heads = ["First node", "Command", "Launches", "Each moves", "Modelled ms each"];
    table(heads, 2, ROWS_SHOWN, alike.into_iter().map(row))
}

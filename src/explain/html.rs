//! The little HTML that the page's parts share.

use std::fmt::{self, Display, Write};

use jumar_ir::Format;

/// A longer table folds the other rows away.
pub(super) const ROWS_SHOWN: usize = 12;

/// Shows as text, in an element or a quoted attribute, whatever it holds.
pub(super) struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ => f.write_char(c),
        })
    }
}

/// JSON that nothing in it can end, for a `script` element.
pub(super) fn script_data(data: &serde_json::Value) -> String {
    data.to_string().replace('<', r"\u003c")
}

/// A link that lists the nodes which match a search, such as `op:Conv2D`. `label` is HTML already.
pub(super) fn search_link(query: &str, label: impl Display) -> String {
    let encoded = |byte: u8| match byte {
        b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'.' | b'_' | b':' | b'-' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!(r##"<a href="#find={}&amp;only=1">{label}</a>"##, query.bytes().map(encoded).collect::<String>())
}

/// A time, with a bar for its share of `total_ms`.
pub(super) fn share(ms: f64, total_ms: f64) -> String {
    format!(r#"{ms:.3} <meter max="{total_ms}" value="{ms}" aria-hidden="true"></meter>"#)
}

/// A format's name in its colour.
pub(super) fn badge(format: Format) -> String {
    format!(r#"<span class="badge {format}">{format}</span>"#)
}

/// A table whose cells are HTML already. The columns from `first_number` on are aligned as numbers, and the rows after
/// the first `shown` are folded away.
pub(super) fn table<const N: usize>(
    heads: [&str; N],
    first_number: usize,
    shown: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let class = |column: usize| if column >= first_number { r#" class="number""# } else { "" };
    let row = |cells: [String; N]| {
        // A narrow window has no room for columns, and writes the head before each number.
        let cell = |(column, cell)| format!(r#"<td{} data-head="{}">{cell}</td>"#, class(column), heads[column]);
        format!("<tr>{}</tr>\n", cells.into_iter().enumerate().map(cell).collect::<String>())
    };
    let rows: Vec<_> = rows.into_iter().map(row).collect();
    let head: String =
        heads.iter().enumerate().map(|(column, head)| format!("<th{}>{head}</th>", class(column))).collect();
    let whole = |rows: &[String]| format!("<table><thead><tr>{head}</tr></thead>{}</table>", rows.concat());
    folded(&rows, shown, whole)
}

/// The first `shown` items, and the others folded away. `whole` joins some.
pub(super) fn folded(items: &[String], shown: usize, whole: impl Fn(&[String]) -> String) -> String {
    match items.split_at(shown.min(items.len())) {
        ([], _) => "<p>There are none.</p>".to_owned(),
        (all, []) => whole(all),
        (first, others) => {
            format!("{}<details><summary>{} more</summary>{}</details>", whole(first), others.len(), whole(others))
        }
    }
}

/// As in `1 launch` and `2 launches`.
pub(super) fn counted(count: usize, [one, many]: [&str; 2]) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub(super) fn shortened(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{} ...", &text[..end]),
        None => text.to_owned(),
    }
}

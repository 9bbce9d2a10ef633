//! The little HTML that the page's parts share.

use std::fmt::{self, Display, Write};

use jumar_ir::Format;
use jumar_passes::Command;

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

/// A command's node, leading to its row in the drawing, and its source line without the folders.
pub(super) fn link(command: &Command) -> String {
    let (index, name) = (command.node.index(), Text(command.origin.name()));
    let source = command.origin.source().unwrap_or_default();
    let (file, source) = (Text(source.rsplit('/').next().unwrap_or(source)), Text(source));
    format!(r##"<a href="#after-{index}">%{name}</a> <small title="{source}">{file}</small>"##)
}

/// A format's name in its colour.
pub(super) fn badge(format: Format) -> String {
    format!(r#"<span class="{format}">{format}</span>"#)
}

/// A table whose cells are HTML already. The columns from `first_number` on are aligned as numbers.
pub(super) fn table<const N: usize>(
    heads: [&str; N],
    first_number: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let row = |tag: &str, cells: [String; N]| {
        let class = |column: usize| if column >= first_number { r#" class="number""# } else { "" };
        let cells = cells.iter().enumerate().map(|(column, cell)| format!("<{tag}{}>{cell}</{tag}>", class(column)));
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    let body: String = rows.into_iter().map(|cells| row("td", cells)).collect();
    if body.is_empty() {
        return "<p>There are none.</p>".to_owned();
    }
    format!(r#"<div class="rows"><table>{}{body}</table></div>"#, row("th", heads.map(str::to_owned)))
}

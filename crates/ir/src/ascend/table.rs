//! Reads aclop's `operators.txt` and aclnn's `functions.txt`, whose heads explain their forms.

use std::sync::{LazyLock, OnceLock};

use super::PREFIX;
use super::kernel::{Engine, Kernel, Tiling};
use super::prototype::Prototype;
use crate::chip::Generation;
use crate::op::Op;
use crate::signature::Signature;
use crate::types::{DType, DTypeSet, Format};

const PATTERNS: [&str; 4] = ["formatAgnostic", "broadcast", "reduce", "rangeAgnostic"];

const NAMED_SETS: [(&str, &[DType]); 2] =
    [("ints", &[DType::U8, DType::I32, DType::I64]), ("floats", &[DType::F16, DType::BF16, DType::F32])];

/// Sorted by name, which puts aclnn's after aclop's.
static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let operators = entries("operators.txt", include_str!("operators.txt"), Entry::of_operator);
    let functions = entries("functions.txt", include_str!("functions.txt"), Entry::of_function);
    [operators, functions].into_iter().flat_map(|table| table.unwrap_or_else(|fault| panic!("{fault}"))).collect()
});

/// Some of aclnn's functions, each by its position in its table.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(crate) struct FunctionSet([u64; 4]);

impl FunctionSet {
    /// The functions whose names `is_member` holds for.
    pub fn those(is_member: impl Fn(&'static str) -> bool) -> Self {
        let mut set = Self::default();
        for entry in ENTRIES.iter().filter(|entry| entry.function.is_some() && is_member(entry.op_type)) {
            set.0[entry.position / 64] |= 1 << (entry.position % 64);
        }
        set
    }

    pub fn contains(&self, op: Op) -> bool {
        let entry = op.vendor_facts().map(|facts| facts.entry).filter(|entry| entry.function.is_some());
        entry.is_some_and(|entry| self.0[entry.position / 64] >> (entry.position % 64) & 1 == 1)
    }
}

/// What the table says of one op type.
pub(super) struct Entry {
    op_type: &'static str,
    pub schema: &'static str,
    pub results: Vec<ResultSlot>,
    /// Only an aclnn function has this.
    pub function: Option<Prototype>,
    /// Among the entries of its table.
    position: usize,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test holds the definitions' format rules to it"))]
    pattern: Option<&'static str>,
    head: Line,
    rows: Vec<Line>,
    /// Parsed on first use, since a graph needs few of the ops.
    kernels: OnceLock<Vec<Kernel>>,
}

/// An output of a prototype.
pub(super) struct ResultSlot {
    pub name: &'static str,
    pub is_optional: bool,
    /// Whether it stands for any number of results.
    pub is_dynamic: bool,
}

#[derive(Clone, Copy)]
struct Line {
    file: &'static str,
    number: usize,
    text: &'static str,
}

impl Line {
    fn blame(self, fault: impl std::fmt::Display) -> String {
        format!("{}:{}: {fault}", self.file, self.number)
    }
}

/// The entry of a built-in definition, which must have one.
pub(super) fn entry(op_type: &str) -> &'static Entry {
    let position = ENTRIES.binary_search_by_key(&op_type, |entry| entry.op_type);
    &ENTRIES[position.unwrap_or_else(|_| panic!("the vendor op {op_type} has no entry in a table"))]
}

/// Panics unless every entry's op is defined.
pub(crate) fn require_definitions(is_defined: impl Fn(&str) -> bool) {
    if let Some(entry) = ENTRIES.iter().find(|entry| !is_defined(&entry.schema[..PREFIX.len() + entry.op_type.len()])) {
        panic!("{}", entry.head.blame(format_args!("no `VendorOp` defines {}", entry.op_type)));
    }
}

fn entries(
    file: &'static str,
    table: &'static str,
    parse: fn(Line) -> Result<Entry, String>,
) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::<Entry>::new();
    for line in table.lines().zip(1..).map(|(text, number)| Line { file, number, text }) {
        let content = line.text.trim_ascii_start();
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        if content.len() < line.text.len() {
            entries.last_mut().ok_or_else(|| line.blame("a row must follow a prototype"))?.rows.push(line);
            continue;
        }
        let entry = Entry { position: entries.len(), ..parse(line).map_err(|fault| line.blame(fault))? };
        if let Some(earlier) = entries.last().map(|earlier| earlier.op_type).filter(|&name| name >= entry.op_type) {
            return Err(line.blame(format_args!("{} follows {earlier}; list each op once, in order", entry.op_type)));
        }
        entries.push(entry);
    }
    Ok(entries)
}

impl Entry {
    fn new(head: Line, op_type: &'static str, schema: &'static str, results: Vec<ResultSlot>) -> Self {
        let (rows, kernels) = (Vec::new(), OnceLock::new());
        Self { op_type, schema, results, function: None, position: 0, pattern: None, head, rows, kernels }
    }

    fn of_function(head: Line) -> Result<Self, String> {
        let mut function = Prototype::parse(head.text)?;
        let entry = Self::new(head, function.name, std::mem::take(&mut function.schema).leak(), function.results());
        Ok(Self { function: Some(function), ..entry })
    }

    fn of_operator(head: Line) -> Result<Self, String> {
        let malformed = "expected `ascend.OpType(parameters) -> results`, or an indented row";
        let end = head.text.rfind(')').ok_or(malformed)?;
        let (schema, tail) = head.text.split_at(end + 1);
        let (op_type, _) = schema.strip_prefix(PREFIX).and_then(|rest| rest.split_once('(')).ok_or(malformed)?;
        let tail = tail.trim_ascii().strip_prefix("->").ok_or(malformed)?;
        let (results, pattern) = tail.split_once(';').map_or((tail, None), |(names, word)| (names, Some(word.trim())));
        if let Some(unknown) = pattern.filter(|word| !PATTERNS.contains(word)) {
            return Err(format!("unknown pattern `{unknown}`; expected {}", PATTERNS.join(", ")));
        }
        let result = |text: &'static str| {
            let name = text.trim_end_matches(['?', '*']);
            let is_name = !name.is_empty() && !name.contains(' ');
            let slot = ResultSlot { name, is_optional: text.ends_with('?'), is_dynamic: text.ends_with('*') };
            if is_name { Ok(slot) } else { Err(format!("`{text}` is not the name of a result")) }
        };
        let results = results.split(',').map(str::trim_ascii).map(result).collect::<Result<_, _>>()?;
        Ok(Self { pattern, ..Self::new(head, op_type, schema, results) })
    }

    pub fn kernels(&self) -> &[Kernel] {
        self.kernels.get_or_init(|| self.parse_rows().unwrap_or_else(|fault| panic!("{fault}")))
    }

    fn parse_rows(&self) -> Result<Vec<Kernel>, String> {
        let params = Signature::parse(self.schema).map_err(|fault| self.head.blame(fault))?.params;
        let inputs = params.iter().take_while(|param| param.is_tensor()).count();
        if let Some(late) = params[inputs..].iter().find(|param| param.is_tensor()) {
            return Err(self.head.blame(format_args!("the input `{}` follows an attribute", late.name)));
        }
        if self.rows.is_empty() {
            return Err(self.head.blame(format_args!("{} has no kernel", self.op_type)));
        }
        let mut kernels = Vec::new();
        for row in &self.rows {
            kernels.extend(parse_row(row.text, inputs + self.results.len()).map_err(|fault| row.blame(fault))?);
        }
        Ok(kernels)
    }
}

/// Parses a row such as `910A core NC1HWC0 NC1HWC0: f16 f16, f32 f32`, for an op of `slots` inputs and results.
fn parse_row(row: &str, slots: usize) -> Result<Vec<Kernel>, String> {
    let (head, lists) = row.split_once(':').ok_or("expected `chip engine [shapes] [formats]: dtypes, ...`")?;
    let mut words = head.split_whitespace().peekable();
    let is_chip = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
    let generations: Vec<_> =
        std::iter::from_fn(|| words.next_if(is_chip)).map(parse_chip).collect::<Result<_, _>>()?;
    if generations.is_empty() {
        return Err("a row must start with a chip".into());
    }
    let engine = match words.next().unwrap_or_default() {
        "core" => Engine::AiCore,
        "cpu" => Engine::AiCpu,
        other => return Err(format!("unknown engine `{other}`; expected core or cpu")),
    };
    let tiling = match words.next_if(|&word| word == "tiled" || word == "untiled") {
        Some("tiled") => Tiling::Tiled,
        Some(_) => Tiling::Untiled,
        None => Tiling::Any,
    };
    // Without `T=`, the lists are read once.
    let choices = words.next_if(|word| word.starts_with("T=")).map(|word| parse_dtypes(&word[2..])).transpose()?;
    let choices: Vec<_> = choices.map_or(vec![None], |set| set.iter().map(Some).collect());
    let miscounted = |count, what| format!("{count} {what} are given, for {slots} inputs and results");
    let format = |name| Format::from_name(name).ok_or_else(|| format!("unknown format `{name}`"));
    let formats: Vec<_> = words.map(format).collect::<Result<_, _>>()?;
    if !formats.is_empty() && formats.len() != slots {
        return Err(miscounted(formats.len(), "formats"));
    }
    let mut kernels = Vec::new();
    for (list, &choice) in lists.split(',').flat_map(|list| choices.iter().map(move |choice| (list, choice))) {
        let cell = |cell| {
            choice.filter(|_| cell == "T").map_or_else(|| parse_dtypes(cell), |dtype| Ok([dtype].into_iter().collect()))
        };
        let dtypes: Vec<_> = list.split_whitespace().map(cell).collect::<Result<_, _>>()?;
        if dtypes.len() != slots {
            return Err(miscounted(dtypes.len(), "dtypes"));
        }
        let kernel =
            |&generation| Kernel { generation, engine, formats: formats.clone(), tiling, dtypes: dtypes.clone() };
        kernels.extend(generations.iter().map(kernel));
    }
    Ok(kernels)
}

fn parse_chip(label: &str) -> Result<Generation, String> {
    Generation::from_label(label).ok_or_else(|| {
        let labels: Vec<_> = Generation::ALL.iter().map(|generation| generation.capabilities().label).collect();
        format!("unknown chip `{label}`; expected {}", labels.join(" or "))
    })
}

fn parse_dtypes(cell: &str) -> Result<DTypeSet, String> {
    let dtypes = |name| match NAMED_SETS.iter().find(|set| set.0 == name) {
        Some((_, members)) => Ok(members.to_vec()),
        None => DType::from_name(name).map(|dtype| vec![dtype]).ok_or_else(|| format!("unknown dtype `{name}`")),
    };
    match cell {
        "-" => Ok(DTypeSet::EMPTY),
        "*" => Ok(DTypeSet::ANY),
        names => Ok(names.split('|').map(dtypes).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FormatRule;

    #[test]
    fn every_row_is_well_formed() {
        let faults: Vec<_> = ENTRIES.iter().filter_map(|entry| entry.parse_rows().err()).collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }

    #[test]
    fn a_set_has_room_for_every_function() {
        let all = FunctionSet::those(|_| true);
        for op in Op::all() {
            assert_eq!(all.contains(op), op.interface() == Some(crate::Interface::Aclnn), "{op}");
        }
    }

    #[test]
    fn format_rules_that_stand_for_a_pattern_have_it() {
        for entry in ENTRIES.iter() {
            let pattern = match Op::find(&format!("{PREFIX}{}", entry.op_type)).unwrap().format_rule() {
                FormatRule::SameShape => "formatAgnostic",
                FormatRule::Broadcast => "broadcast",
                _ => continue,
            };
            assert_eq!(entry.pattern, Some(pattern), "{}", entry.head.blame("the format rule needs another pattern"));
        }
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        let after_abs = [
            ("  310 core: f16 f16", "3: unknown chip `310`; expected 910A or 910B or 950"),
            ("  core: f16 f16", "3: a row must start with a chip"),
            ("  910B vector: f16 f16", "3: unknown engine `vector`"),
            ("  910B core: f16 f61", "3: unknown dtype `f61`"),
            ("  910B core NZ NZ: f16 f16", "3: unknown format `NZ`"),
            ("  910B core ND: f16 f16", "3: 1 formats are given, for 2 inputs and results"),
            ("  910B core: f16 f16 f32 f32", "3: 4 dtypes are given, for 2 inputs and results"),
            ("  910B core f16 f16", "3: expected `chip engine"),
            ("910B core: f16 f16", "3: expected `ascend.OpType"),
            ("ascend.Abs(Input x) -> y", "3: Abs follows Abs"),
            ("ascend.Cos(Input x) -> y z", "3: `y z` is not the name of a result"),
            ("ascend.Cos(Input x) -> y; agnostic", "3: unknown pattern `agnostic`"),
            ("ascend.Cos(Inptu x) -> y", "3: cannot read `Inptu x`"),
            ("ascend.Cos(int n, Input x) -> y", "3: the input `x` follows an attribute"),
            ("ascend.Cos(Input x) -> y", "3: Cos has no kernel"),
        ];
        for (line, expected) in after_abs {
            let table = format!("ascend.Abs(Input x) -> y\r\n  910A core: f16 f16\n{line}").leak();
            let parsed = entries("operators.txt", table, Entry::of_operator)
                .and_then(|all| all.iter().try_for_each(|entry| entry.parse_rows().map(drop)));
            let fault = parsed.unwrap_err();
            assert!(fault.starts_with(&format!("operators.txt:{expected}")), "{fault}");
        }
    }

    #[test]
    #[should_panic(expected = "the vendor op Absolute has no entry")]
    fn a_definition_needs_an_entry() {
        entry("Absolute");
    }

    #[test]
    #[should_panic(expected = "no `VendorOp` defines Cos")]
    fn an_entry_needs_a_definition() {
        require_definitions(|name| name != "ascend.Cos");
    }
}

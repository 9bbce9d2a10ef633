//! Where each weight lives, and in what format.
//!
//! The parameters lie end to end in a few vectors, each in the format that its kernels take. So does each of the
//! optimiser's moments, and all gradients lie in one. So the update is a few kernels for the whole model.

use std::collections::{BTreeMap, HashMap, HashSet};

use jumar_ir::{DType, Family, Format, Graph, InputKind, Node, TensorType, Value};

use super::Recipe;
use super::step::GRADIENTS;
use crate::{Error, Result, Tensors};

/// Views start on multiples of 64 bytes.
const ALIGNMENT: u64 = 16;

/// The most elements that parameters share in a group whose update is a generated kernel. Checking that kernel on the
/// device, or running its commands instead, takes temporary memory for several copies of the group.
const MOST_FUSED_LEN: i64 = 1 << 26;

/// Parameters that share a weight decay and a vector.
#[derive(Debug, Clone)]
pub(super) struct Group {
    position: usize,
    pub decays: bool,
    pub members: Vec<Member>,
    /// Where the group starts in the vector of gradients, in elements.
    pub start: i64,
    pub len: i64,
}

#[derive(Debug, Clone)]
pub(super) struct Member {
    pub name: String,
    pub ty: TensorType,
    /// Where it starts in its group's vectors, in elements.
    pub offset: i64,
}

impl Member {
    /// The program's output for its gradient, which is bound to a part of the vector of all gradients.
    pub fn gradient_name(&self) -> String {
        format!("{GRADIENTS}.{}", self.name)
    }
}

impl Group {
    /// The program's input for the vector of `what`: the weights, or one of the optimiser's moments.
    pub fn input_name(&self, what: &str) -> String {
        format!("trainer.{what}.{}", self.position)
    }

    pub fn ty(&self) -> TensorType {
        TensorType::new(DType::F32, [self.len])
    }
}

#[derive(Debug, Clone)]
pub(super) struct Layout {
    pub groups: Vec<Group>,
    /// The weights that are not trained. Each has memory of its own.
    pub buffers: BTreeMap<String, TensorType>,
    /// Whether each group's update is to be a generated kernel.
    pub is_fused: bool,
}

impl Layout {
    /// `formatted` is the model's graph with its backward stage, as format propagation leaves it.
    pub fn new(formatted: &Graph, weights: &Tensors, trained: &[&str], recipe: &Recipe, is_fused: bool) -> Self {
        let resident = |&input: &Value| {
            let name = formatted.producer(input).origin.name();
            weights.contains_key(name).then(|| (name, formatted.ty(input).with_format(wanted_format(formatted, input))))
        };
        let mut types: HashMap<_, _> = formatted.inputs().iter().filter_map(resident).collect();
        let most_len = if is_fused { MOST_FUSED_LEN } else { i64::MAX };
        let (mut groups, mut start) = (Vec::<Group>::new(), 0);
        for decays in [true, false] {
            let names = trained.iter().filter(|name| (recipe.is_exempt_from_decay)(name) != decays);
            for (name, ty) in names.filter_map(|name| types.remove_entry(name)) {
                let len = stored_len(&ty);
                let open = groups.pop_if(|last| last.decays == decays && last.len + len <= most_len);
                let mut group =
                    open.unwrap_or(Group { position: groups.len(), decays, members: Vec::new(), start, len: 0 });
                group.members.push(Member { name: name.to_owned(), ty, offset: group.len });
                group.len += len;
                start += len;
                groups.push(group);
            }
        }
        Self { groups, buffers: types.into_iter().map(|(name, ty)| (name.to_owned(), ty)).collect(), is_fused }
    }

    pub fn members(&self) -> impl Iterator<Item = (&Group, &Member)> {
        self.groups.iter().flat_map(|group| group.members.iter().map(move |member| (group, member)))
    }

    /// The type of the vector of all gradients.
    pub fn gradients(&self) -> TensorType {
        TensorType::new(DType::F32, [self.groups.iter().map(|group| group.len).sum()])
    }
}

/// The elements that a parameter takes up in a vector, with the gap after it.
pub(super) fn stored_len(ty: &TensorType) -> i64 {
    (ty.bytes() / 4).next_multiple_of(ALIGNMENT) as i64
}

/// The format that a plain input is converted to, perhaps after a cast.
fn wanted_format(graph: &Graph, input: Value) -> Format {
    let mut forms = vec![input];
    while let Some(form) = forms.pop() {
        if graph.ty(form).format != Format::Plain {
            return graph.ty(form).format;
        }
        let is_form = |&result: &Value| {
            matches!(graph.producer(result).family(), Family::Cast | Family::Conversion | Family::Reshape)
                && graph.ty(result).shape == graph.ty(input).shape
        };
        forms.extend(graph.users(form).map(|user| user.result(0)).filter(is_form));
    }
    Format::Plain
}

/// The names of the parameters, once `weights` is known to fit the graph.
pub(super) fn parameters<'g>(graph: &'g Graph, weights: &Tensors) -> Result<Vec<&'g str>> {
    let inputs = || graph.inputs().iter().map(|&input| graph.producer(input));
    let is_parameter = |input: &Node| input.input_kind() == Some(InputKind::Parameter);
    crate::executor::check_inputs(graph, weights, |input| {
        is_parameter(input) || weights.contains_key(input.origin.name())
    })?;
    let declared: HashSet<_> = inputs().map(|input| input.origin.name()).collect();
    if let Some(name) = weights.keys().find(|name| !declared.contains(name.as_str())) {
        return Err(Error::tensor(name, "is among the weights, but is not an input of the graph"));
    }
    if let Some(input) = inputs().find(|input| is_parameter(input) && input.types[0].dtype != DType::F32) {
        return Err(Error::tensor(
            input.origin.name(),
            format_args!("is {}, but parameters must be float32", input.types[0]),
        ));
    }
    Ok(inputs().filter(|input| is_parameter(input)).map(|input| input.origin.name()).collect())
}

#[cfg(test)]
mod tests {
    use jumar_ir::{Builder, Literal};

    use super::*;
    use crate::train::Optimizer;

    #[test]
    fn only_a_fused_update_cuts_its_groups_and_only_between_parameters() {
        let (half, names) = (MOST_FUSED_LEN / 2, ["a", "b", "c", "d", "e"]);
        let mut b = Builder::new();
        for (name, len) in names.into_iter().zip([half, half, 16, 3 * half, 16]) {
            b.input(name, InputKind::Parameter, TensorType::new(DType::F32, [len])).unwrap();
        }
        let (graph, weights) = (b.finish(), names.map(|name| (name.to_owned(), Literal::scalar(DType::F32, 0))).into());
        let spans = |is_fused| {
            let layout = Layout::new(&graph, &weights, &names, &Recipe::new(Optimizer::sgd(0.9), 0.1), is_fused);
            Vec::from_iter(layout.groups.iter().map(|group| (group.start, group.len)))
        };
        let expected = [(0, 2 * half), (2 * half, 16), (2 * half + 16, 3 * half), (5 * half + 16, 16)];
        assert_eq!(spans(true), expected);
        assert_eq!(spans(false), [(0, 5 * half + 32)]);
    }
}

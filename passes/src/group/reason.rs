//! Why two commands are not in one kernel.

use jumar_codegen::Refusal;
use jumar_ir::{NodeId, Op, Stage};

use super::flow::Flow;

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum Reason {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("a command outside the group must run between them")]
    Between,
    #[error("one kernel would be no faster")]
    NoGain,
    #[error("it would only save one launch after CANN's reduction")]
    Epilogue,
    #[error("a conversion next to a pad stays with the pad")]
    Held,
    #[error("they run in different stages")]
    Stages,
    #[error("they run only once, at load")]
    AtLoad,
    #[error("{0} cannot share a generated kernel")]
    NoFormula(Op),
    #[error("a kernel has at most one slice, concat, pad or rotary embedding")]
    BothPiecewise,
}

impl Reason {
    /// What keeps a command from one that reads it, so that no merge is tried.
    pub fn without_trying(flow: &Flow<'_>, edge: [NodeId; 2]) -> Option<Self> {
        let [maker, reader] = edge.map(|id| flow.graph.node(id));
        let lacks_formula = |&id: &NodeId| !flow.is_fusable(id) && !flow.is_piecewise(id);
        if maker.stage != reader.stage {
            Some(Self::Stages)
        } else if maker.stage == Stage::Load {
            Some(Self::AtLoad)
        } else if let Some(id) = edge.into_iter().find(lacks_formula) {
            Some(Self::NoFormula(flow.graph.node(id).op()))
        } else {
            edge.into_iter().all(|id| flow.is_piecewise(id)).then_some(Self::BothPiecewise)
        }
    }
}

#[cfg(test)]
mod tests {
    use jumar_ir::{Chip, Graph};

    use super::*;

    #[test]
    fn an_edge_that_is_never_tried_has_a_reason() {
        let text = "jir 1\n%x = input : f32[4]\n%a = ascend.aclnnAbs(%x) : f32[4]\n%b = ascend.aclnnNeg(%a) : f32[4]
            %c = ascend.aclnnSin(%b) : f32[4]\noutput %c\nbackward:\n%d = ascend.aclnnAbs(%b) : f32[4]\noutput %d";
        let graph = Graph::parse(text, "test").unwrap();
        let flow = Flow::new(&graph, Chip::default());
        let [a, b, c, d] = Vec::from_iter(flow.steps())[..] else { panic!("there are four commands") };
        let reason = |edge| Reason::without_trying(&flow, edge).map(|reason| reason.to_string());
        assert_eq!(reason([a, b]), None);
        assert_eq!(reason([b, c]).unwrap(), "ascend.aclnnSin cannot share a generated kernel");
        assert_eq!(reason([b, d]).unwrap(), "they run in different stages");
    }
}

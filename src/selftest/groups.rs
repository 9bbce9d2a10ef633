//! Graphs whose generated kernels have every form of load, store, reduction and instruction between them.

use jumar_ir::{Format, Graph, Target};
use jumar_passes::Pipeline;

use super::Trial;
use crate::executor::{all_commands, listing};

/// `T` is a dtype, `@F` the format of feature maps, and `@Z` that of filters. No tile divides the rows.
const SAMPLES: [&str; 9] = [
    "%x = input : T[203,100]; %bias = input : T[100]; %z = aten.add(%x, %bias); %y = aten.gelu(%z)
    %is_large = aten.gt(%x, 0.5); %picked = aten.where(%is_large, %y, %x); output %picked, %is_large",
    "%x = input : T[203,768]; %w = input : T[768]; %kept, _ = aten.native_dropout(%x, 0.25, true)
    %y, %mean, %rstd = aten.native_layer_norm(%kept, [768], %w, %w, 1e-5)
    %dx, %dw, %db = aten.native_layer_norm_backward(%x, %kept, [768], %mean, %rstd, %w, %w, [true, true, true])
    output %y, %dx, %dw, %db",
    "%x = input : bf16[144,7001]; %wide = aten._to_copy(%x, f32); %y = aten._log_softmax(%wide, 1); output %y",
    "%x = input : T[3,50,70]; %turned = aten.permute(%x, [0, 2, 1]); %y = aten.sigmoid(%turned); output %y",
    "%x = input : T[5,40,9,7] @F; %w = input : f32[40]; %z = aten.silu(%x)
    %y, %mean, %invstd = aten._native_batch_norm_legit(%z, %w, %w, true, 0.1, 1e-5); %out = aten.relu(%y); output %out @F",
    "%x = input : T[3,32,9,7] @F; %a = aten.abs(%x); %z = aten.neg(%a); %y = aten.reflection_pad2d(%z, [2, 1, 1, 0]); output %y @F",
    "%x = input : T[3,32,9,7] @F; %v = input : T[3,16,9,7]; %z = aten.abs(%x); %w = aten.neg(%v)
    %y = aten.cat([%z, %w], 1); output %y @F",
    "%w = input : f32[32,48,3,3]; %b = input : f32[1003]; %x = input : f32[3,32,9,7]; %wh = aten._to_copy(%w, f16)
    %bh = aten._to_copy(%b, f16); %xh = aten._to_copy(%x, f16); output %wh @Z, %bh, %xh @F",
    "%w = input : f32[32,48,3,3]; %b = input : f32[1003]; %wh = aten._to_copy(%w, f16); %bh = aten._to_copy(%b, f16)
    output %wh @Z, %bh",
];

/// Those that have a group whose listing contains `filter`, or none if the target generates no kernels.
pub(super) fn plan(target: &Target, filter: &str) -> Vec<Trial> {
    let has_blocks = target.offers(jumar_ir::Interface::Aclop);
    let [maps, filters] = if has_blocks { [Format::Nc1hwc0, Format::FractalZ] } else { [Format::Plain; 2] };
    let trial = |text: String| {
        let text = text.replace("; ", "\n").replace("@F", &format!("@{maps}")).replace("@Z", &format!("@{filters}"));
        let graph = Graph::parse(&format!("jir 1\n{text}"), "sample").ok()?;
        let program = Pipeline::default().verifying(false).compile(&graph, target).ok()?;
        let is_wanted = |listing: String| listing.starts_with("group") && listing.to_lowercase().contains(filter);
        let has_group = all_commands(&program).map(listing).any(is_wanted);
        has_group.then_some(Trial { graph, program, options: format!("--soc {}", target.chip.name) })
    };
    let mut texts = SAMPLES.map(|sample| ["f32", "f16", "bf16"].map(|dtype| sample.replace('T', dtype))).concat();
    texts.dedup();
    texts.into_iter().filter(|_| target.generate_kernels).filter_map(trial).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sample_has_a_group_in_every_dtype() {
        for chip in ["910B2", "950PR_9599"] {
            let target = Target::new(chip.parse().unwrap());
            assert_eq!(
                plan(&target, "").len(),
                SAMPLES.iter().map(|it| if it.contains('T') { 3 } else { 1 }).sum::<usize>()
            );
        }
    }
}

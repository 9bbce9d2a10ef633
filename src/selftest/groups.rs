//! Graphs whose generated kernels have every form of load, store, reduction and instruction between them.

use jumar_ir::{Format, Graph, Target};
use jumar_passes::Pipeline;

use super::Trial;
use crate::executor::{all_commands, listing};

/// `T` is a dtype, and `@F` the format of feature maps. No tile divides the rows.
const SAMPLES: [&str; 5] = [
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
];

/// Those that have a group whose listing contains `filter`, or none if the target generates no kernels.
pub(super) fn plan(target: &Target, filter: &str) -> Vec<Trial> {
    let format = if target.offers(jumar_ir::Interface::Aclop) { Format::Nc1hwc0 } else { Format::Plain };
    let trial = |text: String| {
        let graph = Graph::parse(
            &format!("jir 1\n{}", text.replace("; ", "\n").replace("@F", &format!("@{format}"))),
            "sample",
        )
        .ok()?;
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

//! The names of chips, and what each stands for.

use jumar_emulator::Emulator;

use crate::bench::Input::On;
use crate::bench::{Bench, audit};

#[test]
fn each_name_has_its_generations_arithmetic() {
    let first = ["910A", "910B", "910ProA", "910ProB", "910PremiumA"].map(|model| (model, 65504.0));
    let later = ["910B1", "910B2C", "910B4-1", "910_9362", "910_9392", "910B5", "910B2X", "910_9399"];
    for (model, overflowed) in first.into_iter().chain(later.map(|model| (model, f32::INFINITY))) {
        let name = format!("Ascend{model}");
        let bench = Bench::new(&name.to_lowercase());
        let x = bench.halves(&[1]).filled(&[60000.0]);
        assert_eq!(bench.run("Add", &[On(&x), On(&x)], &x, &[]).unwrap(), [overflowed], "{name}");
        assert_eq!(bench.device.soc_name().unwrap(), name);
    }
}

#[test]
fn an_unlisted_model_says_whose_rates_it_is_priced_at() {
    let relu = |soc| {
        audit(soc, |bench| {
            let x = bench.halves(&[1 << 20]);
            bench.issue("Relu", &[On(&x)], &x, &[]).unwrap();
        })
    };
    for (name, member) in [("Ascend910B5", "Ascend910B2"), ("Ascend910_9399", "Ascend910_9382")] {
        let (unlisted, listed) = (relu(name), relu(member));
        assert_eq!((unlisted.soc, unlisted.priced_as, listed.priced_as), (name, Some(member), None));
        assert_eq!(unlisted.sections[0].modelled_ms, listed.sections[0].modelled_ms);
        assert!(unlisted.to_string().contains(&format!("priced at those of {member}")), "{unlisted}");
    }
}

#[test]
fn other_families_are_refused_with_the_known_chips() {
    for name in ["Ascend910_95", "Ascend910_9599", "Ascend950", "Ascend310P3", "Ascend910_93", "Ascend910B2\0", "é"] {
        assert!(Emulator::new(name).unwrap_err().to_string().contains("Ascend910A, Ascend910B,"), "{name}");
    }
}

//! The names of chips, and what each is taken for.

use jumar::ir::Generation;
use jumar::{Chip, Device, Executable, Pipeline, Report, Target, testing::Samples};

use crate::common::{assert_mentions, compile};

const PRODUCT: &str = "jir 1\n%x = input : f16[20,20]\n%y = aten.mm(%x, %x)\noutput %y";

fn chip(name: &str) -> Chip {
    name.parse().unwrap()
}

#[test]
fn a_name_decides_the_generation() {
    for name in ["Ascend910B", "910b", "ascend910proa", "910ProB", " Ascend910PremiumA "] {
        assert_eq!((chip(name).generation, chip(name).priced_as()), (Generation::Ascend910, None), "{name}");
    }
    for name in ["Ascend910B2C", "910b4-1", "910_9362", "910_9372", "910_9381", "910_9382", "910_9391", "910_9392"] {
        assert_eq!((chip(name).generation, chip(name).priced_as()), (Generation::Ascend910B, None), "{name}");
    }
    assert_eq!(format!("{0}, {0:#}", chip("910b")), "Ascend910B, Ascend910B (first generation)");
}

#[test]
fn other_families_and_typos_are_refused() {
    let others = ["Ascend910_95", "Ascend910_9599", "Ascend950", "Ascend910_5591", "Ascend310P3"];
    let typos =
        ["", "Ascend", "Ascend910", "Ascend910Bx", "Ascend901B2", "Asend910B2", "910B2 910B3", "910_9", "910B２"];
    for name in others.into_iter().chain(typos) {
        assert_mentions(name.parse::<Chip>().unwrap_err(), &["unknown chip", name, "Ascend910_9382"]);
    }
}

#[test]
fn an_unknown_suffix_keeps_its_name_and_says_whose_rates_it_has() {
    for (given, name, relative) in
        [("910_9399", "Ascend910_9399", "Ascend910_9382"), ("ascend910b5", "Ascend910B5", "Ascend910B2")]
    {
        assert_eq!((chip(given), chip(given).name), (chip(name), name));
        let [report, of_relative] = [name, relative].map(|name| Report::new(&compile(PRODUCT, chip(name))));
        assert_eq!(report.step, of_relative.step);
        assert_eq!(serde_json::to_value(&report).unwrap()["priced_as"], relative);
        assert!(!of_relative.to_string().contains("priced"));

        let page = jumar::explain(&PRODUCT.parse().unwrap(), &Target::new(chip(name)), &Pipeline::default(), "");
        for text in [report.to_string(), page.unwrap(), Device::emulator(chip(name)).unwrap().to_string()] {
            assert_mentions(text, &[name, &format!("modelled with the costs of the {relative}")]);
        }
    }
}

#[test]
fn every_chip_runs_a_product_as_its_generation_does() {
    let run = |chip: Chip| {
        let device = Device::emulator(chip).unwrap();
        assert_eq!(device.chip(), chip);
        let executable = Executable::load(compile(PRODUCT, chip), &device).unwrap();
        executable.run(&Samples::new(0).inputs(executable.program().graph()).unwrap()).unwrap()
    };
    for &chip in Chip::ALL.iter().chain(&[chip("910_9399"), chip("910B5")]) {
        let first = Chip::ALL.iter().find(|first| first.generation == chip.generation).unwrap();
        assert_eq!(run(chip), run(*first), "{chip}");
    }
}

//! Each `.jir` file under `tests/cases/` against its snapshot under `snapshots/`. `JUMAR_CASE` picks some by name.

use std::path::{Path, PathBuf};
use std::{env, fs, panic};

use jumar::{Pipeline, testing};

/// The files under `folder` that have this extension, without it and relative to `folder`.
fn stems(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = Path::new(path.file_name().unwrap());
        if path.is_dir() {
            found.extend(stems(&path, extension).iter().map(|stem| name.join(stem)));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(name.with_extension(""));
        }
    }
    found.sort();
    found
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn check(case: &Path) {
    let file = root().join("tests/cases").join(case).with_extension("jir");
    let text = testing::snapshot(file, &Pipeline::default()).unwrap_or_else(|error| panic!("{error}"));
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(root().join("snapshots").join(case.parent().unwrap()));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(case.file_name().unwrap().to_str().unwrap(), text));
}

#[test]
fn match_their_snapshots() {
    let filter = env::var("JUMAR_CASE").unwrap_or_default();
    let mut cases = stems(&root().join("tests/cases"), "jir");
    cases.retain(|case| case.to_string_lossy().contains(&filter));
    assert!(!cases.is_empty(), "no case is named like `{filter}`");
    cases.retain(|case| panic::catch_unwind(|| check(case)).is_err());
    assert!(cases.is_empty(), "these cases failed: {cases:?}");
}

#[test]
fn leave_no_snapshot_behind() {
    let cases = stems(&root().join("tests/cases"), "jir");
    let mut snapshots = stems(&root().join("snapshots"), "snap");
    snapshots.retain(|snapshot| !cases.contains(snapshot));
    assert!(snapshots.is_empty(), "these snapshots have no case: {snapshots:?}");
}

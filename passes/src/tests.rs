//! The modules of this crate use one another only in the order that its documentation gives.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up. A module may use itself and the layers before its own.
const LAYERS: [&[&str]; 7] = [
    &["error"],
    &["program"],
    &["toolbox"],
    &["cost"],
    &["cleanup"],
    &["autodiff", "optimize", "lower", "layout", "stages", "group", "memory"],
    &["pipeline", "frozen", "lib", "tests"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn dependencies_point_one_way() {
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = layer(&module).unwrap_or_else(|| panic!("`{module}` is in no layer"));
        for file in files(path) {
            for rest in fs::read_to_string(&file).unwrap().split("crate::").skip(1) {
                let used = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                let is_allowed = used == module || layer(used).is_none_or(|layer| layer < own);
                assert!(is_allowed, "{} uses `{used}`", file.display());
            }
        }
    }
}

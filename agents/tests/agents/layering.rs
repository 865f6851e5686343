//! The folders of `src/` are layers, and none uses one above it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Lowest first. The files beside `lib.rs`, but for the last, are below all of these.
const LAYERS: [&str; 8] =
    ["registry", "onnx", "experience", "network", "policy", "training", "algorithms", "standard"];

fn rank(module: &str) -> Option<usize> {
    LAYERS.iter().position(|&layer| layer == module)
}

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// Without comments, whose links may lead anywhere.
fn code(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|it| !it.is_empty())
}

/// The first name of each path that goes on in `rest`: one, or those of a group in braces.
fn heads(rest: &str) -> Vec<&str> {
    let Some(group) = rest.strip_prefix('{') else {
        return words(rest).take(usize::from(!rest.starts_with('*'))).collect();
    };
    let (mut depth, mut starts) = (0, vec![0]);
    for (at, letter) in group.char_indices() {
        match letter {
            '{' => depth += 1,
            '}' if depth == 0 => {
                return starts
                    .iter()
                    .filter_map(|&start| words(&group[start..at]).next())
                    .collect();
            }
            '}' => depth -= 1,
            ',' if depth == 0 => starts.push(at),
            _ => {}
        }
    }
    panic!("a group is not closed");
}

/// The module that each name at the crate's root comes from.
fn origins() -> BTreeMap<String, String> {
    let mut origins = BTreeMap::new();
    let lib = code(&src().join("lib.rs"));
    for export in lib.split("pub use ").skip(1) {
        let (module, names) = export.split_once(';').unwrap().0.split_once("::").unwrap();
        let mut names = names.to_owned();
        if names == "*" {
            let text = code(&src().join(module).join("mod.rs"));
            for item in text.split("pub ").skip(1) {
                let item = item.split([';', '(', '<']).next().unwrap();
                // Of an export, what follows its path. Of anything else, its name.
                let own = match item.strip_prefix("use ") {
                    Some(path) => path.rsplit("::").next(),
                    None => words(item).nth(1).filter(|_| !item.starts_with("fn ")),
                };
                names.extend([" ", own.unwrap_or_default()]);
            }
        }
        origins.extend(words(&names).map(|name| (name.to_owned(), module.to_owned())));
    }
    origins
}

/// The higher layers that `code` uses, if it is in `module` and `depth` modules below the root.
fn violations(module: &str, depth: usize, code: &str) -> Vec<String> {
    let (origins, up_to_root) = (origins(), "super::".repeat(depth));
    // The tests of a file are one module further down.
    let before_tests = code.split("mod tests {").next().unwrap();
    let paths = code.split("crate::").skip(1).chain(before_tests.split(&up_to_root).skip(1));
    let names = paths.flat_map(heads);
    let used = names.map(|name| (name, origins.get(name).map_or(name, String::as_str)));
    used.filter(|(_, origin)| rank(origin) > rank(module)).map(|(name, _)| name.into()).collect()
}

#[test]
fn no_folder_uses_one_above_it() {
    for file in files(src()).iter().filter(|file| !file.ends_with("lib.rs")) {
        let path = file.strip_prefix(src()).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        assert!(path.iter().count() == 1 || rank(module).is_some(), "`{module}` is not a layer");
        let depth = path.iter().filter(|&part| part != "mod").count();
        assert_eq!(violations(module, depth, &code(file)), [""; 0], "{}", path.display());
    }
}

#[test]
fn each_way_of_naming_a_higher_layer_is_caught() {
    for (module, code, found) in [
        ("onnx", "use crate::network::Network;", "network"),
        ("network", "use crate::{error::{Error, Result}, Policy, Matrix};", "Policy"),
        ("experience", "fn new(setup: crate::Setup) {}", "Setup"),
        ("policy", "use super::super::losses;", "losses"),
        ("training", "use crate::{\n    Collector, sac::Sac,\n};", "sac"),
        ("state", "use crate::Registry;", "Registry"),
    ] {
        assert_eq!(violations(module, 2, code), [found]);
    }
}

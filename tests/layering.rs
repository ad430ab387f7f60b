//! The modules of `src` import each other in one direction only, as `docs/contributing/architecture.md` says.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "a panic is how a test fails")]

use std::{fs, path::Path};

/// The modules in each folder, in order. A module may import only those before it.
const ORDERS: [(&str, &str); 3] = [
    (
        "",
        "api pacing process trust policy fleet telemetry cluster controller server manager reporter plugin simulation",
    ),
    (
        "policy",
        "text time node requirements rule takeover plan launches condemn status preview waits tolerations next_step evaluation fixtures tests",
    ),
    (
        "cluster",
        "error kubeconfig client metadata list watch nodes evaluations taint_keys rights rules rule_cache sources events lease",
    ),
];

/// Every path that a `use` tree names. Each path is a list of its segments.
fn paths_in(tree: &str) -> Vec<Vec<String>> {
    let (mut paths, mut path, mut depths) = (Vec::new(), Vec::new(), vec![0]);
    for token in
        tree.replace("::", " ").replace('{', " { ").replace('}', " , } ").replace(',', " , ").split_whitespace()
    {
        match token {
            "{" => depths.push(path.len()),
            "}" => depths.truncate(depths.len() - 1),
            "," => {
                paths.push(path.clone());
                path.truncate(*depths.last().unwrap());
            }
            segment => path.push(segment.to_owned()),
        }
    }
    paths.into_iter().chain([path]).collect()
}

/// The imports of the module at `place` and of those inside it, as pairs of paths from the crate's root.
fn imports(place: &Path, module: &[String]) -> Vec<(Vec<String>, Vec<String>)> {
    if place.is_dir() {
        let inside = fs::read_dir(place).unwrap().map(|entry| entry.unwrap().path()).flat_map(|child| {
            let name = child.file_stem().unwrap().to_str().unwrap().to_owned();
            imports(&child, &[module, (name != "mod").then_some(name).as_slice()].concat())
        });
        return inside.collect();
    }
    let source = fs::read_to_string(place).unwrap();
    let trees = source.split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap());
    let from_root = |path: Vec<String>| match path.first()?.as_str() {
        "crate" => Some(path[1..].to_vec()),
        "super" => Some([&module[..module.len() - 1], &path[1..]].concat()),
        _ => None,
    };
    trees.flat_map(paths_in).filter_map(from_root).map(|imported| (module.to_vec(), imported)).collect()
}

#[test]
fn no_module_imports_one_that_comes_after_it() {
    let imports = imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
    for (folder, order) in ORDERS {
        let position = |path: &[String]| {
            let inside = if folder.is_empty() { path } else { path.strip_prefix(&[folder.to_owned()])? };
            order.split(' ').position(|name| inside.first().is_some_and(|first| first == name))
        };
        let pairs: Vec<_> =
            imports.iter().filter_map(|pair| Some((position(&pair.0)?, position(&pair.1)?, pair))).collect();
        assert!(pairs.len() > 20, "the imports in {folder:?} were not found");
        for (importer, imported, (from, to)) in pairs {
            assert!(imported <= importer, "{} imports {}", from.join("::"), to.join("::"));
        }
    }
}

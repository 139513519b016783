//! Imports point one way: a module may use only those on later lines of its list.

use std::fs;
use std::path::{Path, PathBuf};

const LIBRARY: &str = "daemon
    sim eval flow
    media
    geometry
    stabilizer
    backend
    models
    frame mesh orientation homography statistics
    error";

const DAEMON: &str = "service
    start
    pipeline
    mavlink
    control steady source output
    wiring
    camera
    config picture v4l2 pool ring threads disk
    clock error";

/// What lib.rs exports from each module.
const EXPORTS: [(&str, &str); 6] = [
    ("backend", "BackendKind"),
    ("error", "Error Result"),
    ("frame", "Frame Layout PixelFormat"),
    ("geometry", "Geometry"),
    ("orientation", "Orientation"),
    ("stabilizer", "Mask Mode Settings Stabilizer"),
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.exists())),
    }
}

/// The first name after each `prefix`, or of each item in the braces that follow it.
fn used<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let name = |text: &'a str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => names.extend(list.split('}').next().unwrap().split(',').map(name)),
            None => names.push(name(rest)),
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

fn check(folder: &str, prefix: &str, layers: &str) {
    let (root, mut imports) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), 0);
    let layer = |module: &str| layers.lines().position(|line| line.split_whitespace().any(|known| known == module));
    for module in layers.split_whitespace() {
        for file in sources(&root.join(module)) {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
            let mut names = used(&code, prefix);
            if [root.join(module).with_extension("rs"), root.join(module).join("mod.rs")].contains(&file) {
                names.extend(used(code.split("mod tests {").next().unwrap(), "super::"));
            }
            for name in names {
                let exporter = EXPORTS.iter().find(|(_, items)| items.split(' ').any(|item| item == name));
                let other = exporter.map_or(name, |exporter| exporter.0);
                assert!([module, "testing"].contains(&other) || layer(other) > layer(module), "{file:?} uses {name}");
                imports += 1;
            }
        }
    }
    assert!(imports > 100, "only {imports} imports were found");
}

#[test]
fn the_library_has_no_cycle() {
    check("src", "crate::", LIBRARY);
}

#[test]
fn the_daemon_has_no_cycle() {
    check("src/daemon", "crate::daemon::", DAEMON);
}

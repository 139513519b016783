//! The manual's links lead somewhere, and its configurations are valid.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = ["", "docs", "docs/reference", "models"].map(|folder| fs::read_dir(root.join(folder)).unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Each stretch of `text` from `start` to the next `end`.
fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(move |rest| rest.split_once(end).unwrap().0)
}

#[test]
fn links_lead_to_files_and_headings() {
    let mut links = 0;
    for (page, text) in pages() {
        for link in between(&text, "](", ")").filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            if !anchor.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut anchors = between(&text, "## ", "\n").map(|heading| heading.to_lowercase().replace(' ', "-"));
                assert!(anchors.any(|known| known == anchor), "{}: {link}", page.display());
            }
            links += 1;
        }
    }
    assert!(links > 50);
}

#[test]
#[cfg(feature = "gstreamer")]
fn the_configurations_pass_the_check() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("credentials"), "pilot:secret\n").unwrap();
    let (file, pages) = (folder.path().join("evenkeel.toml"), pages());
    let examples = pages.iter().flat_map(|(_, text)| between(text, "```toml\n", "```"));
    let whole: Vec<_> = examples.filter(|example| example.contains("[[camera]]")).collect();
    assert!(whole.len() >= 3);
    for example in whole {
        fs::write(&file, example).unwrap();
        common::succeed(common::evenkeel().args(["run", "--check", "--config"]).arg(&file));
    }
}

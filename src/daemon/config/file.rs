//! Reads the file, and says where it is wrong without repeating its text, which may hold a password.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Config;
use crate::daemon::error::{Error, Result};

const MAX_BYTES: u64 = 1 << 20;

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let failure = |reason: String| Error::Config(format!("{}: {reason}", path.display()));
        let mut text = String::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text));
        if read.map_err(|error| failure(error.to_string()))? as u64 > MAX_BYTES {
            return Err(failure(format!("it is longer than {MAX_BYTES} bytes")));
        }
        Self::parse(&text).map_err(failure)
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        toml::from_str(text).map_err(|error| {
            let message = in_plain_words(without_text(error.message()));
            let Some(before) = error.span().and_then(|span| text.get(..span.start)) else { return message };
            let line = 1 + before.matches('\n').count();
            match key(before.rsplit('\n').next().unwrap_or_default()) {
                Some(key) => format!("line {line}: `{key}`: {message}"),
                None => format!("line {line}: {message}"),
            }
        })
    }
}

/// The key of a line, if the error is in its value.
fn key(line: &str) -> Option<&str> {
    let key = line.split_once('=')?.0.trim();
    key.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter)).then_some(key)
}

/// serde names Rust's types.
fn in_plain_words(message: String) -> String {
    let types = [("f64", "a number"), ("i64", "a whole number"), ("usize", "a whole number, 0 or more")];
    types
        .iter()
        .fold(message, |text, (name, words)| text.replace(&format!("expected {name}"), &format!("expected {words}")))
}

/// serde quotes a string that it did not expect.
fn without_text(message: &str) -> String {
    let cut = |open: &str, close: &str, instead: &str| {
        let (head, rest) = message.split_once(open)?;
        Some(format!("{head}{instead}, expected{}", rest.rsplit_once(close)?.1))
    };
    cut("string \"", "\", expected", "text")
        .or_else(|| cut("unknown variant `", "`, expected", "unknown value"))
        .unwrap_or_else(|| message.replace("unknown field", "unknown key").replace("missing field", "missing key"))
}

//! The power mode, and the groups that devices belong to.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use evenkeel::machine;

use super::Finding;

pub fn power_mode(is_jetson: bool) -> Vec<Finding> {
    vec![match machine::power_mode() {
        Some(mode) => judge_power(&mode, &fs::read_to_string("/etc/nvpmodel.conf").unwrap_or_default()),
        None if is_jetson => Finding::note("nvpmodel did not answer", Some("sudo nvpmodel -q")),
        None => Finding::good("only a Jetson has one"),
    }]
}

/// The fastest mode has another number on each module, so it is looked up in nvpmodel's `< POWER_MODEL ID=0 NAME=15W >`.
fn judge_power(mode: &str, definitions: &str) -> Finding {
    let defined =
        definitions.lines().filter(|line| line.trim_start().starts_with("< POWER_MODEL")).filter_map(|line| {
            let value = |key| line.split_whitespace().find_map(|word| word.strip_prefix(key));
            value("ID=").zip(value("NAME="))
        });
    let watts = |name: &str| match name.contains("MAXN") {
        true => u32::MAX,
        false => name.split('_').find_map(|part| part.strip_suffix('W')?.parse().ok()).unwrap_or(0),
    };
    match defined.max_by_key(|(_, name)| watts(name)).filter(|(_, name)| watts(name) > watts(mode)) {
        Some((id, name)) => Finding::note(
            format!("{mode}; {name} is faster, if the supply allows"),
            Some(&format!("sudo nvpmodel -m {id}")),
        ),
        None => Finding::good(mode),
    }
}

pub fn groups() -> Vec<Finding> {
    let (user, own) = (output("id", &["-un"]), output("id", &["-Gn"]));
    let mut findings = vec![Finding::good(format!("{user} is in {}", own.replace(' ', ", ")))];
    // Each group with one of its devices that this user can't open.
    let mut needed = BTreeMap::new();
    let devices =
        [nodes("/dev", &["video", "nvmap", "nvhost-gpu", "nvidia0", "ttyTHS"]), nodes("/dev/dri", &["renderD"])];
    for device in devices.concat().into_iter().filter(|device| !can_use(device)) {
        let entry = device.metadata().map(|about| output("getent", &["group", &about.gid().to_string()]));
        let group = entry.unwrap_or_default().split(':').next().unwrap_or_default().to_owned();
        needed.entry(group).or_insert(device);
    }
    findings.extend(needed.into_iter().map(|(group, device)| {
        let is_serial = device.to_string_lossy().contains("tty");
        let (text, fix) = match &*group {
            "" | "root" => (
                format!("only root can use {device:?}"),
                format!("sudo chgrp video {device:?} && sudo chmod g+rw {device:?}"),
            ),
            _ => (
                format!("{device:?} needs the group {group}, and a new login"),
                format!("sudo usermod -aG {group} {user}"),
            ),
        };
        if is_serial { Finding::note(format!("for MAVLink, {text}"), Some(&fix)) } else { Finding::problem(text, fix) }
    }));
    findings
}

/// The entries of a folder whose names begin in one of these ways, in order.
pub fn nodes(folder: &str, starts: &[&str]) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_meant = |name: &[u8]| starts.iter().any(|start| name.starts_with(start.as_bytes()));
    let mut paths: Vec<_> =
        entries.filter(|entry| is_meant(entry.file_name().as_bytes())).map(|entry| entry.path()).collect();
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    paths
}

/// Without opening it, which would reset a board on a serial port.
fn can_use(device: &Path) -> bool {
    // SAFETY: the path ends in a zero.
    CString::new(device.as_os_str().as_bytes())
        .is_ok_and(|path| unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) } == 0)
}

/// What a program prints, or nothing if it fails.
pub fn output(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().ok().filter(|output| output.status.success());
    output.map(|output| String::from_utf8_lossy(&output.stdout).trim().into()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_power_mode_is_found_by_its_name() {
        let orin = "# < POWER_MODEL ID=id_num NAME=MAXN >\n< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=2 NAME=MAXN_SUPER >";
        let xavier = "< POWER_MODEL ID=8 NAME=MODE_20W_6CORE >\n< POWER_MODEL ID=3 NAME=MODE_10W_2CORE >";
        let cases = [
            ("15W", orin, Some("sudo nvpmodel -m 2")),
            ("MAXN_SUPER", orin, None),
            ("MODE_10W_2CORE", xavier, Some("sudo nvpmodel -m 8")),
            ("MODE_20W_4CORE", xavier, None),
            ("15W", "", None),
        ];
        for (mode, definitions, fix) in cases {
            assert_eq!(judge_power(mode, definitions).fix.as_deref(), fix);
        }
    }
}

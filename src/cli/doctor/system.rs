//! The power mode, and the groups that devices belong to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use evenkeel::machine;
use nix::unistd::{AccessFlags, Gid, Group, User, access, getegid, geteuid, getgroups};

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
    let user = User::from_uid(geteuid()).ok().flatten().map_or_else(|| geteuid().to_string(), |user| user.name);
    let own: BTreeSet<_> =
        getgroups().unwrap_or_default().into_iter().chain([getegid()]).filter_map(group_name).collect();
    let mut findings = vec![Finding::good(format!("{user} is in {}", Vec::from_iter(own).join(", ")))];
    // Each group with one of its devices that this user can't open.
    let mut needed = BTreeMap::new();
    let devices =
        [nodes("/dev", &["video", "nvmap", "nvhost-gpu", "nvidia0", "ttyTHS"]), nodes("/dev/dri", &["renderD"])];
    // Opening a serial port to find out would reset the board on it.
    let can_use = |device: &PathBuf| access(device, AccessFlags::R_OK | AccessFlags::W_OK).is_ok();
    for device in devices.concat().into_iter().filter(|device| !can_use(device)) {
        let group = device.metadata().ok().and_then(|about| group_name(about.gid().into()));
        needed.entry(group.unwrap_or_default()).or_insert(device);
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

fn group_name(id: Gid) -> Option<String> {
    Some(Group::from_gid(id).ok()??.name)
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

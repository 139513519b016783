//! What the machine is, for reports.

use std::fs;
use std::process::Command;

/// The board's name in the device tree, such as a Jetson's model. A PC has none.
pub fn board() -> Option<String> {
    Some(fs::read_to_string("/proc/device-tree/model").ok()?.trim_end_matches('\0').into())
}

/// The processor's name, or else its architecture, and the cores that this process may use.
pub fn processor() -> String {
    let name = fs::read_to_string("/proc/cpuinfo").ok().and_then(|text| field(&text, "model name"));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!("{}, {cores} cores", name.as_deref().unwrap_or(std::env::consts::ARCH))
}

/// A Jetson's power mode, such as `15W` or `MAXN`.
pub fn power_mode() -> Option<String> {
    let output = Command::new("/usr/sbin/nvpmodel").arg("-q").output().ok()?;
    field(&String::from_utf8_lossy(&output.stdout), "NV Power Mode")
}

/// The most memory that this process has had resident, in bytes.
pub fn peak_memory() -> Option<u64> {
    let peak = field(&fs::read_to_string("/proc/self/status").ok()?, "VmHWM")?;
    Some(peak.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// The value of the first line that reads `name: value`.
fn field(text: &str, name: &str) -> Option<String> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().into())
}

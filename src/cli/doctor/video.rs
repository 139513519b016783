//! Cameras, the loopback module and encoders.

use std::fs;
use std::path::Path;
use std::process::Command;

use evenkeel::daemon::{Found, survey};

use super::Finding;
use super::system::nodes;

const MODPROBE: &str = "sudo modprobe v4l2loopback video_nr=10 exclusive_caps=1 max_buffers=4";

pub fn cameras(is_jetson: bool) -> Vec<Finding> {
    let loopbacks = loopback_devices();
    let cameras = survey().into_iter().filter(|camera| !loopbacks.iter().any(|name| camera.path == Path::new(name)));
    let mut findings: Vec<_> = cameras.map(camera).collect();
    if findings.is_empty() {
        findings.push(Finding::note(
            "no V4L2 camera is plugged in; the simulator needs none",
            Some("evenkeel run --input sim"),
        ));
    }
    if is_jetson && !Path::new("/tmp/argus_socket").exists() {
        findings.push(Finding::note(
            "Argus, which CSI cameras need, is not running",
            Some("sudo systemctl restart nvargus-daemon"),
        ));
    }
    findings
}

fn camera(Found { path, card, serial, port, modes }: Found) -> Finding {
    let names = [serial.map(|serial| format!(", serial:{serial}")), port.map(|port| format!(", usb:{port}"))];
    let title = format!("{} ({card}{})", path.display(), names.into_iter().flatten().collect::<String>());
    match modes {
        Ok(modes) => Finding::good(format!("{title}\n{}", modes.replace(" / ", "\n").replace([':', ';'], "\n "))),
        // What mends a lack of permission is under "Groups".
        Err(reason) => Finding::note(format!("{title}: {reason}"), None),
    }
}

/// Every version gives its devices this attribute, which no other driver has.
fn loopback_devices() -> Vec<String> {
    let devices =
        nodes("/sys/class/video4linux", &["video"]).into_iter().filter(|node| node.join("max_openers").exists());
    devices.filter_map(|node| Some(format!("/dev/{}", node.file_name()?.to_str()?))).collect()
}

pub fn loopback() -> Vec<Finding> {
    let module = |name: &str| {
        fs::read_to_string(Path::new("/sys/module/v4l2loopback").join(name)).map(|text| text.trim().to_owned())
    };
    let (devices, reload) = (loopback_devices(), format!("sudo modprobe -r v4l2loopback && {MODPROBE}"));
    let Ok(exclusive) = module("parameters/exclusive_caps") else {
        let fix = match Command::new("/sbin/modinfo").arg("v4l2loopback").output() {
            Ok(known) if known.status.success() => MODPROBE.into(),
            _ => format!("sudo apt install v4l2loopback-dkms && {MODPROBE}"),
        };
        return vec![Finding::note("v4l2loopback is not loaded; only the loopback output needs it", Some(&fix))];
    };
    let name = format!("v4l2loopback {}", module("version").unwrap_or_default());
    if devices.is_empty() {
        return vec![Finding::note(format!("{} has no device", name.trim()), Some(&reload))];
    }
    let mut findings = vec![Finding::good(format!("{}: {}", name.trim(), devices.join(", ")))];
    if exclusive.starts_with('N') {
        findings.push(Finding::note("without exclusive_caps=1, browsers don't list the device", Some(&reload)));
    }
    findings
}

#[cfg(feature = "gstreamer")]
pub fn encoders() -> Vec<Finding> {
    use evenkeel::daemon::config::Codec;
    use evenkeel::daemon::working_encoder;
    use evenkeel::media::gst::element;

    let install = |package: &str| format!("sudo apt install gstreamer1.0-{package}");
    let codecs = [("H.264", Codec::H264, "plugins-ugly"), ("H.265", Codec::H265, "plugins-bad")];
    let encoders = codecs.map(|(name, codec, package)| match working_encoder(codec) {
        Ok(encoder) => {
            let place = if encoder.starts_with("nv") { "hardware" } else { "software" };
            Finding::good(format!("{name}: {encoder} encoded a test frame, in {place}"))
        }
        Err(error) => Finding::problem(format!("{name}: {error}"), install(package)),
    });
    let parts = [
        ("streaming", "appsrc", "plugins-base"),
        ("RTSP and RTP", "rtph264pay", "plugins-good"),
        ("recording", "mpegtsmux", "plugins-bad"),
        ("publishing", "rtspclientsink", "rtsp"),
        ("network cameras and video files", "avdec_h264", "libav"),
    ];
    let missing = parts.into_iter().filter_map(|(job, name, package)| {
        element(name, &[]).err().map(|cause| Finding::problem(format!("for {job}, {cause}"), install(package)))
    });
    encoders.into_iter().chain(missing).collect()
}

#[cfg(not(feature = "gstreamer"))]
pub fn encoders() -> Vec<Finding> {
    vec![Finding::note("this build has no `gstreamer` feature, and so no encoders", Some("cargo build --release"))]
}

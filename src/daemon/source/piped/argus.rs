//! A Jetson's CSI camera, through the Argus daemon and the image processor.

use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use gstreamer::glib::translate::{ToGlibPtr, ToGlibPtrMut};
use gstreamer::prelude::*;
use gstreamer::{self as gst, glib};

use crate::daemon::config::{CameraConfig, Control, Fps, Input};
use crate::daemon::error::Result;
use crate::media::gst::{element, pad};
use crate::media::{Cause, Ratio};

const SOCKET: &str = "/tmp/argus_socket";
const USUAL_SIZE: (usize, usize) = (1920, 1080);

/// The socket of the daemon that this process has talked to. Argus's library connects once in a process's life.
static FIRST_SOCKET: OnceLock<(u64, i64, i64)> = OnceLock::new();

fn socket() -> Option<(u64, i64, i64)> {
    std::fs::metadata(SOCKET).ok().map(|about| (about.ino(), about.mtime(), about.mtime_nsec()))
}

/// Keeps a CSI input from using up that one connection before there is a daemon.
pub fn attend(input: &Input) -> Result<()> {
    if matches!(input, Input::Csi(_)) {
        let socket = socket().ok_or_else(|| input.absence("the Argus daemon, nvargus-daemon, is not running"))?;
        FIRST_SOCKET.get_or_init(|| socket);
    }
    Ok(())
}

/// Whether this input needs Argus, and a new daemon has taken the place of the one that we know.
pub fn has_left_us(input: &Input) -> bool {
    matches!(input, Input::Csi(_)) && FIRST_SOCKET.get().is_some_and(|&first| socket().is_some_and(|now| now != first))
}

pub fn build(bin: &gst::Bin, sensor: u8, config: &CameraConfig, end: &gst::Pad) -> Result<(), Cause> {
    let source = element("nvarguscamerasrc", &[])?;
    set(&source, "sensor-id", &Control::Number(sensor.into()))?;
    config.controls.iter().try_for_each(|(name, value)| set(&source, name, value))?;

    let wish = config.wish();
    let ((width, height), fps) = (wish.size.unwrap_or(USUAL_SIZE), wish.fps.unwrap_or(Fps::USUAL));
    let mode = gst::Caps::builder("video/x-raw").features(["memory:NVMM"]).field("format", "NV12");
    let mode = mode.field("width", width as i32).field("height", height as i32);
    let mode = mode.field("framerate", gst::Fraction::from(Ratio::near(fps).terms())).build();
    let converter = element("nvvidconv", &[])?;
    bin.add_many([&source, &converter])?;
    source.link_filtered(&converter, &mode)?;
    Ok(pad(&converter, "src").link(end).map(drop)?)
}

/// Sets a property, with an error where the bindings would panic.
fn set(element: &gst::Element, name: &str, control: &Control) -> Result<(), Cause> {
    let all = element.list_properties();
    let own = || {
        all.iter()
            .filter(|spec| spec.owner_type() == element.type_() && spec.flags().contains(glib::ParamFlags::WRITABLE))
    };
    let Some(spec) = own().find(|spec| spec.name() == name.replace('_', "-")) else {
        let names: Vec<_> = own().map(|spec| spec.name()).collect();
        return Err(Cause(format!("it has no control {name:?}, only [{}]", names.join(", "))));
    };
    let value = match control {
        Control::Text(text) if spec.value_type() == glib::Type::STRING => Some(text.to_value()),
        Control::Text(text) => glib::Value::deserialize(text, spec.value_type()).ok(),
        _ => glib::Value::deserialize(&control.to_string(), spec.value_type()).ok(),
    };
    let in_range = |mut value: glib::Value| {
        // SAFETY: both pointers are valid for the call, and the value has the property's type.
        let changed =
            unsafe { glib::gobject_ffi::g_param_value_validate(spec.to_glib_none().0, value.to_glib_none_mut().0) };
        (changed == glib::ffi::GFALSE).then_some(value)
    };
    let refusal = || Cause(format!("`{name}` can't be {control}; `gst-inspect-1.0 nvarguscamerasrc` gives its range"));
    element.set_property_from_value(spec.name(), &value.and_then(in_range).ok_or_else(refusal)?);
    Ok(())
}

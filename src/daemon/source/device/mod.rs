//! A V4L2 camera.

mod buffers;
mod controls;
mod fields;
mod mjpeg;
mod modes;
mod packed;
mod place;
mod thermal;
mod unpack;

use std::io;
use std::path::{Path, PathBuf};

use self::buffers::Buffers;
use self::controls::Knob;
use self::fields::Fields;
use self::modes::Mode;
pub use self::place::Claims;
use self::unpack::Unpacker;
use super::stamps::Stamps;
use super::{Source, WAIT};
use crate::Frame;
use crate::daemon::camera::{Counts, Stream};
use crate::daemon::clock::{Stop, now};
use crate::daemon::config::{CameraConfig, FORMATS, Fourcc, Fps, Input, Place, Wish};
use crate::daemon::error::{Error, Result};
use crate::daemon::v4l2::{self, Format, Node, sys};

/// Tegra's capture hardware needs rows in multiples of this, but its driver doesn't see to it.
const TEGRA_ROW_BYTES: usize = 64;

pub struct Device {
    input: Input,
    buffers: Buffers,
    unpacker: Unpacker,
    stamps: Stamps,
    stream: Stream,
    mode: String,
}

impl Device {
    /// Of a device with several nodes, takes the first that can do what is asked.
    pub fn open(place: &Place, config: &CameraConfig, claims: &Claims) -> Result<Self> {
        let mut refusal = None;
        for path in place::find(place, claims).map_err(|error| failure(&config.input, &error))? {
            match Self::start(&path, config).map_err(|error| failure(&config.input, &error)) {
                Err(error @ Error::Input { passing: false, .. }) => refusal = refusal.or(Some(error)),
                outcome => return outcome,
            }
        }
        Err(refusal.unwrap_or_else(|| config.input.absence("it has no video node")))
    }

    fn start(path: &Path, config: &CameraConfig) -> io::Result<Self> {
        let (node, wish) = (open_camera(path)?, config.wish());
        let knobs = controls::list(&node);
        let settings = controls::resolve(&node, &knobs, &config.controls)?;
        // Argus leaves a Tegra's node in a mode in which it delivers nothing.
        controls::find(&knobs, "bypass_mode").map(|knob| knob.set(&node, 0));
        // Some controls, such as a sensor's mode, count only before the format is set, and others only after the start.
        settings.iter().try_for_each(|(knob, value)| knob.set(&node, *value))?;

        let mode = choose(&node, wish)?;
        let format = set_format(&node, &mode, &knobs)?;
        let (given, rate) = (v4l2::picture(&format.pixels), mode.fps.or(wish.fps).unwrap_or(Fps::USUAL));
        let fps = node.set_rate(node.capture_type(), rate).or_else(|| node.capture_rate()).unwrap_or(rate);
        let unpacker = Unpacker::new(&format).map_err(io::Error::other)?;
        // A driver may answer with something else, which will do unless the user was specific.
        let sizes = [(given.1, given.2), (unpacker.layout.width(), unpacker.layout.height())];
        if wish.size.is_some_and(|size| !sizes.contains(&size)) || wish.fps.is_some_and(|to| !modes::same_rate(to, fps))
        {
            let given = v4l2::describe(given);
            return Err(io::Error::other(format!("asked for {wish}, it gives {given} at {fps:.2} fps")));
        }
        let buffers = Buffers::start(node)?;
        settings.iter().for_each(|(knob, value)| _ = knob.set(&buffers.node, *value));

        let fields = if format.pixels.field == sys::v4l2_field_V4L2_FIELD_ALTERNATE { 2.0 } else { 1.0 };
        let stream = Stream::new(unpacker.layout, unpacker.colour, fields * fps, None);
        let interlaced = Fields::of(&format.pixels) != Fields::Woven(crate::media::Scan::Progressive);
        let mode =
            format!("{}{} from {}", v4l2::describe(given), if interlaced { " interlaced" } else { "" }, path.display());
        Ok(Self { input: config.input.clone(), buffers, unpacker, stamps: Stamps::default(), stream, mode })
    }
}

fn open_camera(path: &Path) -> io::Result<Node> {
    let node = Node::open(path)?;
    let can = |capabilities| node.capabilities & capabilities != 0;
    if can(sys::V4L2_CAP_VIDEO_CAPTURE | sys::V4L2_CAP_VIDEO_CAPTURE_MPLANE) && can(sys::V4L2_CAP_STREAMING) {
        return Ok(node);
    }
    Err(match can(sys::V4L2_CAP_VIDEO_OUTPUT) {
        true => io::Error::new(io::ErrorKind::NotFound, "it is a loopback device to which nothing is writing"),
        false => io::Error::other("it is not a node that captures video (`evenkeel doctor` lists those that do)"),
    })
}

fn choose(node: &Node, wish: Wish) -> io::Result<Mode> {
    modes::choose(&modes::list(node, wish), wish).ok_or_else(|| match offer(node, Wish { format: None, ..wish }) {
        Ok(modes) => io::Error::other(format!("it cannot give {wish}; it has {modes}")),
        Err(error) => error,
    })
}

/// The modes that we can read, on one line.
fn offer(node: &Node, wish: Wish) -> io::Result<String> {
    let modes = modes::list(node, wish);
    if modes.is_empty() {
        let (has, known) = (Fourcc::names(modes::formats(node)), Fourcc::names(FORMATS.map(|(code, ..)| code)));
        let advice = "a Jetson's Bayer sensor is read as csi:0";
        return Err(io::Error::other(format!("its formats are [{has}], but must include one of [{known}]; {advice}")));
    }
    Ok(modes::summary(&modes))
}

/// Asks for whole frames, or else for fields that are woven into frames, and takes what comes.
fn set_format(node: &Node, mode: &Mode, knobs: &[Knob]) -> io::Result<Format> {
    let ask = |field| node.set_capture_format((mode.fourcc, mode.size.0, mode.size.1), field);
    let mut format = ask(sys::v4l2_field_V4L2_FIELD_NONE)?;
    if !matches!(Fields::of(&format.pixels), Fields::Woven(_)) {
        format = ask(sys::v4l2_field_V4L2_FIELD_INTERLACED)?;
    }
    match (controls::find(knobs, "preferred_stride"), format.strides.first()) {
        (Some(knob), Some(stride)) if stride % TEGRA_ROW_BYTES != 0 => {
            knob.set(node, stride.next_multiple_of(TEGRA_ROW_BYTES) as i64)?;
            ask(format.pixels.field)
        }
        _ => Ok(format),
    }
}

/// What the system reports may pass. What we have found out ourselves will not, unless it is an absence.
fn failure(input: &Input, error: &io::Error) -> Error {
    let passing = error.raw_os_error().is_some() || error.kind() == io::ErrorKind::NotFound;
    if passing { input.absence(explain(error)) } else { input.refusal(explain(error)) }
}

fn explain(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::EBUSY) => "another program is using it".into(),
        Some(libc::EACCES) => "permission denied (is this user in the group `video`?)".into(),
        Some(libc::ENOSPC) => {
            "the USB bus has no bandwidth left for it; try `format = \"MJPG\"` or a smaller size".into()
        }
        _ => error.to_string(),
    }
}

impl Source for Device {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn mode(&self) -> String {
        self.mode.clone()
    }

    fn read(&mut self, frame: &mut Frame, counts: &Counts, _: &Stop) -> Result<bool> {
        let good = self.buffers.newest(WAIT, |filled| {
            let time = self.stamps.capture_time(filled.stamp, now());
            let good = !filled.flagged && self.unpacker.unpack(filled.parts, filled.field, frame);
            frame.time = time;
            counts.captured.add(filled.skipped);
            counts.skipped.add(filled.skipped);
            counts.damaged.add((!good).into());
            good
        });
        Ok(good.map_err(|error| self.input.absence(explain(&error)))? == Some(true))
    }
}

/// A V4L2 node of this machine.
#[derive(Clone, Debug)]
pub struct Found {
    pub path: PathBuf,
    pub card: String,
    pub serial: Option<String>,
    pub port: Option<String>,
    /// Its modes on one line, or why it can't be used.
    pub modes: Result<String, String>,
}

/// The nodes that capture video, and those that can't be opened to find out. No camera is started or changed.
pub fn survey() -> Vec<Found> {
    let describe = |place::Listed { path, name, serial, port, .. }| {
        let modes = match open_camera(&path) {
            Err(error) if error.raw_os_error().is_none() => return None,
            node => node.and_then(|node| offer(&node, Wish::default())).map_err(|error| explain(&error)),
        };
        Some(Found { path, card: name, serial, port, modes })
    };
    place::list().into_iter().filter_map(describe).collect()
}

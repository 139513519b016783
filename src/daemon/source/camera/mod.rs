//! A V4L2 camera.

mod buffers;
mod mjpeg;
mod modes;
mod stamps;
mod unpack;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::buffers::Buffers;
use self::stamps::Stamps;
use self::unpack::Unpacker;
use super::{Input, Source, Stream, Wish};
use crate::Frame;
use crate::daemon::clock::{Stop, now};
use crate::daemon::counts::Counts;
use crate::daemon::v4l2::{self, CAPTURE, Node, sys};
use crate::daemon::{Error, Result};

/// The longest that a stalled camera delays a stop.
const WAIT: Duration = Duration::from_millis(100);
/// A camera that gives no good frame for this long is reopened. Some take seconds over their first.
const STALL: Duration = Duration::from_secs(5);

pub struct Camera {
    path: PathBuf,
    buffers: Buffers,
    unpacker: Unpacker,
    stamps: Stamps,
    stream: Stream,
    mode: String,
    last_frame: Duration,
}

impl Camera {
    pub fn open(path: &Path, wish: Wish) -> Result<Self> {
        Self::start(path, wish).map_err(|error| failure(path, &error))
    }

    fn start(path: &Path, wish: Wish) -> io::Result<Self> {
        let node = Node::open(path)?;
        let mode = choose(&node, wish)?;
        let asked = (mode.fourcc, mode.size.0, mode.size.1);
        let format = node.set_format(CAPTURE, asked, |_| {})?;
        let given = v4l2::picture(&format);
        let rate = mode.fps.or(wish.fps).unwrap_or(modes::USUAL_FPS);
        let fps = node.set_rate(CAPTURE, rate).unwrap_or(rate);
        // A driver may answer with something else, which will do unless the user was specific.
        if wish.size.is_some_and(|size| size != (given.1, given.2))
            || wish.fps.is_some_and(|to| !modes::same_rate(to, fps))
        {
            return Err(io::Error::other(format!(
                "asked for {wish}, it gives {} at {fps:.2} fps",
                v4l2::describe(given)
            )));
        }
        let unpacker = Unpacker::new(&format).map_err(io::Error::other)?;
        let buffers = Buffers::start(node)?;
        let (stream, mode) = (Stream::new(unpacker.layout, unpacker.colour, fps, None), v4l2::describe(given));
        Ok(Self { path: path.into(), buffers, unpacker, stamps: Stamps::default(), stream, mode, last_frame: now() })
    }
}

fn choose(node: &Node, wish: Wish) -> io::Result<modes::Mode> {
    let can = |capability| node.capabilities & capability != 0;
    if !can(sys::V4L2_CAP_VIDEO_CAPTURE) || !can(sys::V4L2_CAP_STREAMING) {
        return Err(io::Error::other(if can(sys::V4L2_CAP_VIDEO_CAPTURE_MPLANE) {
            "it has only the multi-planar interface, which is not supported"
        } else {
            "it is not a node that captures video (`v4l2-ctl --list-devices` shows the others)"
        }));
    }
    let modes = modes::list(node, wish);
    modes::choose(&modes, wish).ok_or_else(|| {
        io::Error::other(if modes.is_empty() {
            let (has, known) = (names(modes::formats(node)), names(unpack::FORMATS.map(|(fourcc, ..)| fourcc)));
            format!("it has no usable mode; its formats are [{has}], and those supported are [{known}]")
        } else {
            format!("it cannot give {wish}; it has {}", modes::summary(&modes))
        })
    })
}

fn names(formats: impl IntoIterator<Item = [u8; 4]>) -> String {
    formats.into_iter().map(|fourcc| fourcc.escape_ascii().to_string()).collect::<Vec<_>>().join(", ")
}

fn failure(path: &Path, error: &io::Error) -> Error {
    let reason = match error.raw_os_error() {
        Some(libc::EBUSY) => "another program is using it".into(),
        Some(libc::EACCES) => "permission denied (is this user in the group `video`?)".into(),
        _ => error.to_string(),
    };
    let input = Input::Camera(path.into());
    if error.raw_os_error().is_some() { input.absence(reason) } else { input.refusal(reason) }
}

impl Source for Camera {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn mode(&self) -> String {
        self.mode.clone()
    }

    fn read(&mut self, frame: &mut Frame, counts: &Counts, _: &Stop) -> Result<bool> {
        let good = self.buffers.newest(WAIT, |filled| {
            let time = self.stamps.capture_time(filled.stamp, now());
            let good = !filled.flagged && self.unpacker.unpack(filled.bytes, frame);
            frame.time = time;
            counts.captured.add(filled.skipped);
            counts.skipped.add(filled.skipped);
            counts.damaged.add((!good).into());
            good
        });
        let good = good.map_err(|error| failure(&self.path, &error))? == Some(true);
        let limit = STALL.max(self.stream.patience());
        if good {
            self.last_frame = now();
        } else if now() > self.last_frame + limit {
            return Err(Input::Camera(self.path.clone()).absence(format!("no good frame for {limit:.0?}")));
        }
        Ok(good)
    }
}

//! What the rest of the daemon can learn of an output, and ask of it. Nothing here waits for the output.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use serde::Serialize;

use super::{Camera, OutputCounts};
use crate::daemon::config::{Bitrate, Codec, Coding, Peer, Picture, SecretUrl};
use crate::daemon::error::{Error, Result};

/// Where an output's frames go. It prints with no password.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "gstreamer"), allow(dead_code, reason = "only GStreamer encodes"))]
pub enum Target {
    Loopback(PathBuf),
    /// With the port that was really bound.
    Rtsp {
        address: SocketAddr,
        path: String,
    },
    Rtp(Peer),
    Publish(SecretUrl),
    Record(PathBuf),
}

impl Target {
    /// As in the configuration.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Loopback(_) => "loopback",
            Self::Rtsp { .. } => "rtsp",
            Self::Rtp(_) => "rtp",
            Self::Publish(_) => "publish",
            Self::Record(_) => "record",
        }
    }

    pub fn is_stream(&self) -> bool {
        !matches!(self, Self::Loopback(_) | Self::Record(_))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loopback(path) | Self::Record(path) => write!(f, "{path:?}"),
            Self::Rtsp { address, path } => write!(f, "rtsp://{address}{path}"),
            Self::Rtp(peer) => write!(f, "rtp://{peer}"),
            Self::Publish(url) => url.fmt(f),
        }
    }
}

#[derive(Debug)]
pub struct OutputHandle {
    pub target: Target,
    pub picture: Picture,
    /// `None` for a loopback device.
    pub codec: Option<Codec>,
    pub counts: Arc<OutputCounts>,
    /// A recording may wait for the camera's.
    pub size: OnceLock<(usize, usize)>,
    /// Zero where it follows from the size.
    kbits: AtomicU32,
    pub wants_recording: AtomicBool,
    /// Whether frames are getting to the target. A server needs no client for that.
    pub is_active: AtomicBool,
    pub clients: AtomicUsize,
}

#[derive(Clone, Debug, Serialize)]
pub struct OutputStatus {
    pub name: String,
    pub kind: &'static str,
    pub target: String,
    pub picture: &'static str,
    pub size: Option<(usize, usize)>,
    pub codec: Option<Codec>,
    /// In kbit/s.
    pub bitrate: Option<u32>,
    /// Whether frames are getting to the device, the network or the disk.
    pub active: bool,
    /// Of an RTSP output.
    pub clients: Option<usize>,
    /// Whether a recording output has been told to record. `active` says whether it does.
    pub recording: Option<bool>,
}

impl OutputHandle {
    /// Lists a new output with its camera.
    pub fn register(
        camera: &Camera,
        counts: &Arc<OutputCounts>,
        target: Target,
        picture: Picture,
        size: Option<(usize, usize)>,
        coding: Option<Coding>,
    ) -> Arc<Self> {
        let handle = Arc::new(Self {
            target,
            picture,
            codec: coding.map(|coding| coding.codec),
            counts: counts.clone(),
            size: size.map_or_else(OnceLock::new, OnceLock::from),
            kbits: coding.and_then(|coding| coding.bitrate).map_or(0, |kbits| kbits.0).into(),
            wants_recording: false.into(),
            is_active: false.into(),
            clients: 0.into(),
        });
        camera.state().outputs.push(handle.clone());
        handle
    }

    pub fn size(&self) -> Option<(usize, usize)> {
        self.size.get().copied()
    }

    /// In kbit/s. `None` for a loopback device, and for a recording that waits for the camera's size.
    pub fn bitrate(&self) -> Option<u32> {
        self.codec?;
        let usual = || {
            // 2 Mbit/s up to 720p, which a radio carries. A disk can afford more.
            let area = self.size().map(|(width, height)| (width * height) as f64 / (1280.0 * 720.0))?;
            Some(if self.target.is_stream() { 2000.0 * area.clamp(1.0, 10.0) } else { 6000.0 * area.clamp(0.25, 10.0) }
                as u32)
        };
        Some(self.kbits.load(Relaxed)).filter(|&kbits| kbits > 0).or_else(usual)
    }

    /// From the next frame on. Viewers stay connected.
    pub fn set_bitrate(&self, kbits: Bitrate) {
        self.kbits.store(kbits.0, Relaxed);
    }

    pub fn status(&self) -> OutputStatus {
        OutputStatus {
            name: self.counts.name.clone(),
            kind: self.target.kind(),
            target: self.target.to_string(),
            picture: self.picture.name(),
            size: self.size(),
            codec: self.codec,
            bitrate: self.bitrate(),
            active: self.is_active.load(Relaxed),
            clients: matches!(self.target, Target::Rtsp { .. }).then(|| self.clients.load(Relaxed)),
            recording: matches!(self.target, Target::Record(_)).then(|| self.wants_recording.load(Relaxed)),
        }
    }
}

impl Camera {
    /// Sets the kbit/s of every output to the network. Recordings keep theirs.
    pub fn set_bitrate(&self, kbits: i64) -> Result<()> {
        let kbits = Bitrate::try_from(kbits).map_err(|reason| Error::Config(format!("bitrate: {reason}")))?;
        self.each_output("rtsp, rtp or publish", Target::is_stream, |handle| handle.set_bitrate(kbits))
    }

    /// Starts or stops every recording output. A start begins a new segment.
    pub fn set_recording(&self, on: bool) -> Result<()> {
        self.each_recorder(|handle| handle.wants_recording.store(on, Relaxed))
    }

    /// Fails if there is none.
    pub fn each_recorder(&self, change: impl Fn(&OutputHandle)) -> Result<()> {
        self.each_output("record", |target| matches!(target, Target::Record(_)), change)
    }

    fn each_output(&self, kind: &str, is_meant: fn(&Target) -> bool, change: impl Fn(&OutputHandle)) -> Result<()> {
        let mut handles = self.outputs();
        handles.retain(|handle| is_meant(&handle.target));
        if handles.is_empty() {
            return Err(Error::Config(format!("camera {:?} has no {kind} output", self.name)));
        }
        handles.iter().for_each(|handle| change(handle));
        Ok(())
    }
}

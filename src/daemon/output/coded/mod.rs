//! The outputs that encode: RTSP, RTP, publishing and recording. Each has an encoder of its own, which rests while
//! nobody takes its pictures.

mod audience;
mod courier;
mod encoder;
mod plan;
mod publish;
mod record;
mod rtp;
mod rtsp;
mod socket;
mod stage;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use self::audience::Audience;
use self::courier::{Courier, Post};
use self::plan::Plan;
use self::publish::Publisher;
use self::record::Recorder;
use self::rtp::Rtp;
use self::rtsp::Server;
use self::stage::Stage;
use super::feed::Feed;
use crate::daemon::camera::{Health, OutputHandle, Target};
use crate::daemon::config::{Codec, Coding, Fps, Outputs};
use crate::daemon::error::{Error, Result};
use crate::daemon::picture::fit;
use crate::daemon::wiring::Wiring;
use crate::media::gst::init;
use crate::media::{Ratio, Video};
use crate::{Layout, PixelFormat};

/// Streams are scaled down to this unless told otherwise, turned upright for a portrait camera.
const RADIO_SIZE: (usize, usize) = (1280, 720);
/// How far a viewer on the network may fall behind before it skips ahead.
const STREAM_BACKLOG_SECONDS: f64 = 0.25;
/// A memory card can stall for seconds, and a recording would rather be late than have a hole.
const DISK_BACKLOG_SECONDS: f64 = 10.0;

/// By the address that was asked for.
pub type Servers = HashMap<SocketAddr, Server>;

pub fn start(outputs: &Outputs, wiring: &mut Wiring, servers: &mut Servers) -> Result<()> {
    let camera = wiring.camera.name.clone();
    if outputs.len() > outputs.loopback.len() {
        init().map_err(Error::Encoder)?;
    }
    for (index, config) in outputs.rtsp.iter().enumerate() {
        let server = match servers.entry(config.address.0) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Server::start(config.address.0, wiring.access)?),
        };
        let paths = config.paths(&camera, wiring.first);
        let target = Target::Rtsp { address: server.address, path: paths[0].clone() };
        encode(wiring, index, target, config.coding(), "serving", |_, post| {
            server.serve(&post.audience, &paths);
            Ok(())
        })?;
    }
    for (index, config) in outputs.rtp.iter().enumerate() {
        let target = Target::Rtp(config.peer.clone());
        encode(wiring, index, target, config.coding(), "sending to", carry(Rtp(config.peer.clone())))?;
    }
    for (index, config) in outputs.publish.iter().enumerate() {
        let publisher = Publisher { url: config.url.clone(), credentials: config.credentials()? };
        let target = Target::Publish(config.url.clone());
        encode(wiring, index, target, config.coding(), "publishing to", carry(publisher))?;
    }
    for (index, config) in outputs.record.iter().enumerate() {
        let (autostart, target) = (config.autostart.unwrap_or(true), Target::Record(config.folder.clone()));
        let verb = if autostart { "recording to" } else { "ready to record to" };
        encode(wiring, index, target, config.coding(), verb, |wiring, post| {
            post.handle.wants_recording.store(autostart, Relaxed);
            carry(Recorder { config: config.clone(), stem: config.stem(&camera) })(wiring, post)
        })?;
    }
    Ok(())
}

/// Starts an output's encoding stage, and lets `connect` see to its pictures.
fn encode(
    wiring: &mut Wiring,
    index: usize,
    target: Target,
    coding: Coding,
    verb: &str,
    connect: impl FnOnce(&Wiring, Post) -> Result<()>,
) -> Result<()> {
    let camera = &wiring.stream.video;
    let whole = (camera.layout.width() & !1, camera.layout.height() & !1);
    let room = if camera.layout.is_portrait() { (RADIO_SIZE.1, RADIO_SIZE.0) } else { RADIO_SIZE };
    let size = match coding.size {
        Some(size) => size.0,
        None if target.is_stream() && (whole.0 > room.0 || whole.1 > room.1) => fit(whole, room),
        None => whole,
    };
    let video = Video { layout: Layout::packed(camera.layout.format(), size.0, size.1)?, ..camera.clone() };
    let plan = Plan::choose(coding.codec, video).map_err(Error::Encoder)?;
    // A missing plugin is better found now than by the first client.
    coding.codec.packetizer().map_err(Error::Encoder)?;

    let tap = super::tap(wiring, target.kind(), index, coding.picture);
    let backlog = plan.fps() * if target.is_stream() { STREAM_BACKLOG_SECONDS } else { DISK_BACKLOG_SECONDS };
    let audience = Arc::new(Audience::new(coding.codec, (backlog as u32).max(3), tap.counts.clone()));
    // A recording has nothing to show before the camera has, so it can wait for the camera's true size.
    let size = (target.is_stream() || coding.size.is_some()).then_some(size);
    let handle = OutputHandle::register(&tap.camera, &tap.counts, target, coding.picture, size, Some(coding));
    let health = Health::new(wiring.camera, format!("the {} output", tap.counts.name));
    connect(wiring, Post { audience: audience.clone(), handle: handle.clone(), health })?;

    let format =
        size.zip(handle.bitrate()).map(|((width, height), kbits)| format!(" at {width}x{height}, {kbits} kbit/s"));
    tracing::info!("{verb} {} with {}{}", handle.target, plan.name(), format.unwrap_or_default());
    Feed::spawn(wiring, tap, handle.clone(), Stage::new(plan, audience, handle))
}

fn carry(courier: impl Courier) -> impl FnOnce(&Wiring, Post) -> Result<()> {
    |wiring, post| wiring.spawn("courier", move |stop| post.run(courier, stop))
}

/// The name of the element that outputs would use. It has encoded a test frame.
pub fn working_encoder(codec: Codec) -> Result<&'static str> {
    let video = Video::new(Layout::packed(PixelFormat::Nv12, 640, 360)?, Ratio::near(Fps::USUAL));
    Plan::choose(codec, video).map(|plan| plan.name()).map_err(Error::Encoder)
}

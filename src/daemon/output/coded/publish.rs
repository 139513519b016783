//! Publishes to an RTSP server such as MediaMTX. It uses TCP alone, which passes through NAT and opens no port here.

use std::fs;
use std::net::TcpStream;
use std::os::fd::FromRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use gst::prelude::*;
use gstreamer as gst;

use super::courier::{Courier, POLL, Post};
use super::socket;
use crate::daemon::clock::{Stop, now};
use crate::daemon::config::{Credentials, SecretUrl};
use crate::media::Cause;
use crate::media::gst::element;

/// For connecting, for an answer and for room to send. A new connection beats TCP's own backing off after a blackout.
/// MediaMTX takes 2 s to refuse a password.
const TIMEOUT_MICROS: &str = "2500000";
/// The element doesn't always tell of a timeout. It gets this long to agree with the server, and then for each picture.
const PATIENCE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(3)];
/// The element holds back its first picture until the server has agreed, so a few more prove that it has.
const PROOF: u32 = 5;
/// Before 1.20 the element can deadlock if it is stopped while it waits for its first picture, as after a refusal.
const SETTLING: Duration = Duration::from_secs(1);

pub struct Publisher {
    pub url: SecretUrl,
    pub credentials: Option<Credentials>,
}

impl Courier for Publisher {
    fn deliver(&mut self, post: &mut Post, stop: &Stop) -> Result<(), Cause> {
        self.publish(post, stop).map_err(|Cause(text)| {
            // The element words a refusal in several ways, some of them misleading.
            let is_refusal = ["Unauthorized", "authentication"].iter().any(|words| text.contains(words));
            Cause(if is_refusal {
                "the server wants another user name and password".into()
            } else {
                self.url.scrub(&text)
            })
        })
    }
}

impl Publisher {
    fn sink(&self) -> Result<gst::Element, Cause> {
        let properties = [("protocols", "tcp"), ("tcp-timeout", TIMEOUT_MICROS), ("latency", "0"), ("rtx-time", "0")];
        let sink = element("rtspclientsink", &properties)?;
        // It would reconnect over TCP too, and free the old connection under a thread that is still writing to it.
        sink.set_property("udp-reconnect", false);
        // MediaMTX makes anything named GStreamer wait a second, for the sake of a fault in older releases.
        if gst::version() >= (1, 20, 0, 0) {
            sink.set_property("user-agent", concat!("evenkeel/", env!("CARGO_PKG_VERSION")));
        }
        sink.set_property("location", self.url.location());
        if let Some(credentials) = &self.credentials {
            sink.set_property("user-id", credentials.user());
            sink.set_property("user-pw", credentials.password());
        }
        Ok(sink)
    }

    fn publish(&self, post: &mut Post, stop: &Stop) -> Result<(), Cause> {
        let sink = self.sink()?;
        let track = sink.request_pad_simple("sink_%u").ok_or_else(|| Cause::new("rtspclientsink takes no track"))?;
        track.set_property("payloader", post.audience.codec.packetizer()?);
        let taken = Arc::new(AtomicU32::new(0));
        let counter = taken.clone();
        track.add_probe(gst::PadProbeType::BUFFER, move |_, _| {
            counter.fetch_add(1, Ordering::Relaxed);
            gst::PadProbeReturn::Ok
        });
        let (pipeline, _) = post.join(&[sink])?;
        if gst::version() < (1, 20, 0, 0) {
            stop.sleep_until(now() + SETTLING);
        }
        let (mut seen, mut progress) = (0, now());
        while !stop.is_raised() {
            pipeline.check()?;
            let count = taken.load(Ordering::Relaxed);
            if seen < PROOF && count >= PROOF {
                tune_connections_to(self.url.port());
                post.works();
            }
            let patience = PATIENCE[usize::from(count >= PROOF)];
            if count != seen {
                (seen, progress) = (count, now());
            } else if now() > progress + patience {
                return Err(Cause(format!("the server has taken nothing for {patience:?}")));
            }
            stop.sleep_until(now() + POLL);
        }
        Ok(())
    }
}

/// The element keeps its socket to itself, so it is looked for among the process's own. Any other connection to that
/// port is RTSP too, and the options suit it as well.
fn tune_connections_to(port: u16) {
    for entry in fs::read_dir("/proc/self/fd").into_iter().flatten().flatten() {
        let is_socket = fs::read_link(entry.path()).is_ok_and(|link| link.to_string_lossy().starts_with("socket:"));
        let Some(number) = entry.file_name().to_str().and_then(|name| name.parse().ok()).filter(|_| is_socket) else {
            continue;
        };
        // SAFETY: copying a descriptor touches no memory, and fails if it has been closed meanwhile.
        if let copy @ 0.. = unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0) } {
            // SAFETY: the copy is open, and ours alone.
            let socket = unsafe { TcpStream::from_raw_fd(copy) };
            if socket.peer_addr().is_ok_and(|peer| peer.port() == port) {
                socket::tune_tcp(&socket);
            }
        }
    }
}

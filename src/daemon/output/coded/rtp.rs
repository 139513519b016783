//! Bare RTP over UDP to one peer, as QGroundControl and Mission Planner take it.

use std::io::{self, ErrorKind};
use std::net::UdpSocket;
use std::time::Duration;

use gstreamer as gst;

use super::courier::{Courier, Post, packets_of};
use super::socket;
use crate::daemon::clock::{Stop, now};
use crate::daemon::config::Peer;
use crate::media::Cause;

/// The rest after a failure, short enough for the picture to return with the link.
const RETRY: Duration = Duration::from_millis(200);
/// A dead link takes packets until the socket is full, so it counts as back only after this long.
const PROOF: Duration = Duration::from_secs(2);

pub struct Rtp(pub Peer);

impl Courier for Rtp {
    fn deliver(&mut self, post: &mut Post, stop: &Stop) -> Result<(), Cause> {
        // The packetizer outlives the socket, since receivers take a leap in its numbering badly.
        let packets = post.packets(post.audience.codec.packetizer()?)?;
        let (mut link, mut failed_at) = (None, Duration::ZERO);
        while !stop.is_raised() {
            let Some(sample) = packets.next()?.filter(|_| now() >= failed_at + RETRY) else { continue };
            let is_new = link.is_none();
            match link.take().map_or_else(|| self.connect(), Ok).and_then(|socket| send(socket, &sample)) {
                Ok(socket) => {
                    link = Some(socket);
                    if is_new && !failed_at.is_zero() {
                        post.audience.ask_for_keyframe();
                    } else if now() >= failed_at + PROOF {
                        post.works();
                    }
                }
                Err(error) => {
                    failed_at = now();
                    post.failed(error.into());
                }
            }
        }
        Ok(())
    }
}

impl Rtp {
    fn connect(&self) -> io::Result<UdpSocket> {
        let socket = self.0.connect()?;
        socket.set_write_timeout(Some(Duration::from_millis(500)))?;
        socket::tune_udp(&socket);
        Ok(socket)
    }
}

fn send(socket: UdpSocket, sample: &gst::Sample) -> io::Result<UdpSocket> {
    for packet in packets_of(sample) {
        let bytes = packet.map_readable().map_err(io::Error::other)?;
        // "Refused" tells of an earlier packet: nobody was listening yet, which is no fault. This one is still unsent.
        let is_refused =
            |result: &io::Result<usize>| matches!(result, Err(error) if error.kind() == ErrorKind::ConnectionRefused);
        match (0..2).map(|_| socket.send(&bytes)).find(|result| !is_refused(result)) {
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {
                return Err(io::Error::other("the link takes no packets"));
            }
            Some(Err(error)) => return Err(error),
            _ => {}
        }
    }
    Ok(socket)
}

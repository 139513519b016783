//! A bad link on loopback. Its weather follows the frames' clock, and a viewer decodes what gets through.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use gstreamer as gst;
use gstreamer_app::AppSrc;
use rand::{RngExt, SeedableRng};
use socket2::{Domain, Socket, Type};

use crate::numbered::{Clock, FPS};
use crate::viewer::Viewer;

/// In frames since the weather began. TCP mends a loss below the relay's reach, so that is for UDP alone.
pub const LOSS: Range<u32> = 0..2 * FPS;
pub const NARROW: Range<u32> = 4 * FPS..10 * FPS;
pub const BLACKOUT: Range<u32> = 12 * FPS..22 * FPS;
/// Half of 2 Mbit/s.
const NARROW_BYTES_PER_FRAME: usize = 1_000_000 / 8 / FPS as usize;

#[derive(Clone)]
pub struct Weather {
    pub clock: Clock,
    pub began: Arc<OnceLock<u32>>,
}

impl Weather {
    fn is(&self, phase: &Range<u32>) -> bool {
        self.began.get().is_some_and(|began| phase.contains(&self.clock.now().wrapping_sub(*began)))
    }

    /// Says whether some bytes may pass now.
    fn gate(&self) -> impl FnMut(usize) -> bool + use<> {
        let (weather, mut tick, mut credit) = (self.clone(), 0, 0);
        move |bytes| {
            let now = weather.clock.now();
            credit = (credit + (now - tick) as usize * NARROW_BYTES_PER_FRAME).min(4 * NARROW_BYTES_PER_FRAME);
            tick = now;
            let mut pay = || credit.checked_sub(bytes).map(|left| credit = left).is_some();
            !weather.is(&BLACKOUT) && (!weather.is(&NARROW) || pay())
        }
    }

    /// Returns the port to send to. What can't pass is lost.
    pub fn udp(&self) -> (u16, Viewer) {
        let (socket, (viewer, decoder)) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Viewer::of_packets(&self.clock));
        let (port, weather, mut gate) = (socket.local_addr().unwrap().port(), self.clone(), self.gate());
        thread::spawn(move || {
            let (mut random, mut burst, mut packet) = (rand_pcg::Pcg64Mcg::seed_from_u64(1), 0_u32, [0; 2000]);
            while let Ok(length) = socket.recv(&mut packet) {
                // One packet in a hundred begins a burst of five.
                burst = if burst == 0 && weather.is(&LOSS) && random.random_bool(0.01) {
                    5
                } else {
                    burst.saturating_sub(1)
                };
                if burst == 0 && gate(length) {
                    decode(&decoder, &packet[..length]);
                }
            }
        });
        (port, viewer)
    }

    /// Returns the port to connect to. What can't pass has to wait.
    pub fn tcp(&self, server: String, from_server: bool) -> (u16, Viewer) {
        let (socket, (viewer, decoder)) = (like_a_radio(), Viewer::of_packets(&self.clock));
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).and(socket.listen(16)).unwrap();
        let (listener, server) = (TcpListener::from(socket), server.parse::<SocketAddr>().unwrap());
        let (port, weather) = (listener.local_addr().unwrap().port(), self.clone());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = like_a_radio();
                let Ok(()) = far.connect(&server.into()) else { return };
                let far = TcpStream::from(far);
                for (from, to, has_video) in [(&near, &far, !from_server), (&far, &near, from_server)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let (gate, decoder) = (weather.gate(), has_video.then(|| decoder.clone()));
                    thread::spawn(move || {
                        let _ = forward(&from, &to, gate, decoder);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        (port, viewer)
    }
}

/// On a real link, segments are small, and what has not got through is still the sender's.
fn like_a_radio() -> Socket {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(16 * 1024).and(socket.set_tcp_mss(1400)).and(socket.set_tcp_nodelay(true)).unwrap();
    socket
}

fn forward(
    mut from: &TcpStream,
    mut to: &TcpStream,
    mut gate: impl FnMut(usize) -> bool,
    decoder: Option<AppSrc>,
) -> io::Result<()> {
    let (mut chunk, mut stream) = ([0; 1200], Vec::new());
    while let length @ 1.. = from.read(&mut chunk)? {
        while !gate(length) {
            thread::sleep(Duration::from_millis(3));
        }
        to.write_all(&chunk[..length])?;
        let Some(decoder) = &decoder else { continue };
        // RTP lies between the RTSP messages, each packet after a `$`, its channel and its length.
        stream.extend(&chunk[..length]);
        loop {
            stream.drain(..stream.iter().position(|&byte| byte == b'$').unwrap_or(stream.len()));
            let [_, channel, high, low, ref rest @ ..] = stream[..] else { break };
            let Some(packet) = rest.get(..u16::from_be_bytes([high, low]).into()) else { break };
            if channel == 0 {
                decode(decoder, packet);
            }
            stream.drain(..4 + packet.len());
        }
    }
    Ok(())
}

fn decode(decoder: &AppSrc, packet: &[u8]) {
    let _ = decoder.push_buffer(gst::Buffer::from_slice(packet.to_vec()));
}

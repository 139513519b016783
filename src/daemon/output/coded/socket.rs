//! Socket options for live video, where data that waits is worse than data that is lost. A kernel that lacks an option
//! does without.

use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

/// The kernel would hold megabytes for a slow link, which is seconds of latency. With little in the kernel, the
/// backlog forms in the viewer's queue, where it is dropped.
const UNSENT_BYTES: u32 = 16 * 1024;
/// From Linux 6.15. Without it, each second of a blackout can add a second until TCP tries again.
const TCP_RTO_MAX_MS: i32 = 44;

/// A listening socket passes these on to its connections.
pub fn tune_tcp(socket: &impl AsFd) {
    let socket = SockRef::from(socket);
    let _ = socket.set_tcp_nodelay(true);
    let _ = socket.set_tcp_notsent_lowat(UNSENT_BYTES);
    // A peer that vanishes without a word is let go after a minute.
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));
    let _ = socket.set_tcp_keepalive(&probes.with_retries(3));
    let millis = 1000_i32;
    // SAFETY: the descriptor is open, and the pointer and length are those of `millis`.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, TCP_RTO_MAX_MS, (&raw const millis).cast(), 4) };
}

pub fn tune_udp(socket: &impl AsFd) {
    // The kernel counts each packet's bookkeeping too.
    let _ = SockRef::from(socket).set_send_buffer_size(2 * UNSENT_BYTES as usize);
}

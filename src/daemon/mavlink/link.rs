//! The way to the one peer: a connected UDP socket, or a serial port.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, mem};

use mavlink::dialects::common::MavMessage;
use mavlink::{MAVLinkV2MessageRaw, MavHeader};

use crate::daemon::clock::now;
use crate::daemon::output::Peer;

pub const BAUD_RATES: [(i64, libc::speed_t); 12] = [
    (9600, libc::B9600),
    (19_200, libc::B19200),
    (38_400, libc::B38400),
    (57_600, libc::B57600),
    (115_200, libc::B115200),
    (230_400, libc::B230400),
    (460_800, libc::B460800),
    (500_000, libc::B500000),
    (921_600, libc::B921600),
    (1_000_000, libc::B1000000),
    (1_500_000, libc::B1500000),
    (3_000_000, libc::B3000000),
];

pub enum Endpoint {
    Udp(Peer),
    Serial(PathBuf, libc::speed_t),
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Udp(peer) => peer.fmt(f),
            Self::Serial(path, _) => write!(f, "{path:?}"),
        }
    }
}

pub struct Link {
    /// It never blocks. The buffer holds any datagram whole.
    file: BufReader<File>,
    /// `None` for a serial port.
    own_address: Option<IpAddr>,
    /// From then on, reading times out, even if noise keeps coming.
    pub deadline: Duration,
}

impl Link {
    pub fn open(endpoint: &Endpoint) -> io::Result<Self> {
        let (file, own_address) = match endpoint {
            Endpoint::Udp(peer) => {
                let socket = peer.connect()?;
                socket.set_nonblocking(true)?;
                let address = socket.local_addr()?.ip();
                (OwnedFd::from(socket).into(), Some(address))
            }
            Endpoint::Serial(path, speed) => (open_serial(path, *speed)?, None),
        };
        Ok(Self { file: BufReader::with_capacity(1 << 16, file), own_address, deadline: Duration::ZERO })
    }

    pub fn own_address(&self) -> Option<IpAddr> {
        self.own_address
    }

    /// What the link has no room for is lost, as the protocol expects.
    pub fn send(&mut self, header: MavHeader, message: &MavMessage) -> io::Result<()> {
        let mut packet = MAVLinkV2MessageRaw::new();
        packet.serialize_message(header, message);
        self.file.get_mut().write(packet.raw_bytes()).map(drop).or_else(passing)
    }
}

impl Read for Link {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            let left = self.deadline.checked_sub(now()).ok_or(ErrorKind::TimedOut)?;
            match self.file.read(bytes) {
                Ok(0) if self.own_address.is_none() => return Err(io::Error::other("the port has gone")),
                // An empty datagram.
                Ok(0) => continue,
                Ok(length) => return Ok(length),
                Err(error) => passing(error)?,
            }
            let mut poll = libc::pollfd { fd: self.file.get_ref().as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: `poll` is one valid entry. After a failure, which can only be a signal, it is tried again.
            unsafe { libc::poll(&mut poll, 1, left.as_millis() as i32 + 1) };
        }
    }
}

/// That the peer is not listening yet is no fault.
fn passing(error: io::Error) -> io::Result<()> {
    let is_passing =
        matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionRefused | ErrorKind::Interrupted);
    if is_passing { Ok(()) } else { Err(error) }
}

/// Eight bits, no parity, one stop bit, no flow control.
fn open_serial(path: &Path, speed: libc::speed_t) -> io::Result<File> {
    let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    // SAFETY: the structure is plain integers, the descriptor is open, and each call is given that one structure.
    unsafe {
        let mut settings: libc::termios = mem::zeroed();
        if libc::tcgetattr(file.as_raw_fd(), &mut settings) != 0 {
            return Err(io::Error::other("it is not a serial port"));
        }
        libc::cfmakeraw(&mut settings);
        settings.c_cflag = settings.c_cflag & !(libc::CRTSCTS | libc::CSTOPB) | libc::CLOCAL | libc::CREAD;
        settings.c_iflag &= !libc::IXOFF;
        if libc::cfsetspeed(&mut settings, speed) != 0
            || libc::tcsetattr(file.as_raw_fd(), libc::TCSANOW, &settings) != 0
        {
            return Err(io::Error::last_os_error());
        }
        // Commands from before the start are stale.
        libc::tcflush(file.as_raw_fd(), libc::TCIFLUSH);
    }
    Ok(file)
}

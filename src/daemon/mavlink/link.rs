//! The way to the one peer: a connected UDP socket, or a serial port.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use mavlink::dialects::common::MavMessage;
use mavlink::{MAVLinkV2MessageRaw, MavHeader};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{self, BaudRate, ControlFlags, FlushArg, InputFlags, SetArg};

use crate::daemon::clock::now;
use crate::daemon::config::Endpoint;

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
            // After a failure, which can only be a signal, it is tried again.
            let _ =
                poll(&mut [PollFd::new(self.file.get_ref().as_fd(), PollFlags::POLLIN)], left.as_millis() as u16 + 1);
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
fn open_serial(path: &Path, speed: BaudRate) -> io::Result<File> {
    let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let mut settings = termios::tcgetattr(&file).map_err(|_| io::Error::other("it is not a serial port"))?;
    termios::cfmakeraw(&mut settings);
    settings.control_flags -= ControlFlags::CRTSCTS | ControlFlags::CSTOPB;
    settings.control_flags |= ControlFlags::CLOCAL | ControlFlags::CREAD;
    settings.input_flags -= InputFlags::IXOFF;
    termios::cfsetspeed(&mut settings, speed)?;
    termios::tcsetattr(&file, SetArg::TCSANOW, &settings)?;
    // Commands from before the start are stale.
    termios::tcflush(&file, FlushArg::TCIFLUSH)?;
    Ok(file)
}

//! The `[mavlink]` table.

use std::fmt;
use std::path::PathBuf;

use nix::sys::termios::BaudRate;
use serde::Deserialize;

use super::Access;
use super::network::{HostName, Peer};
use super::values::Within;
use crate::daemon::error::{Error, Result};

const BAUD_RATES: [(i64, BaudRate); 12] = [
    (9_600, BaudRate::B9600),
    (19_200, BaudRate::B19200),
    (38_400, BaudRate::B38400),
    (57_600, BaudRate::B57600),
    (115_200, BaudRate::B115200),
    (230_400, BaudRate::B230400),
    (460_800, BaudRate::B460800),
    (500_000, BaudRate::B500000),
    (921_600, BaudRate::B921600),
    (1_000_000, BaudRate::B1000000),
    (1_500_000, BaudRate::B1500000),
    (3_000_000, BaudRate::B3000000),
];

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct MavlinkConfig {
    /// The one peer that is spoken to and heard.
    pub udp: Option<Peer>,
    pub serial: Option<PathBuf>,
    pub baud: Option<Baud>,
    pub system_id: Option<Within<1, 255>>,
    /// Of the first camera. The others follow it.
    pub component_id: Option<Within<100, 105>>,
    /// How the ground station reaches this machine.
    pub advertise_host: Option<HostName>,
    /// Put the user name and password in the URL, for all on the link to read.
    pub advertise_credentials: bool,
}

impl MavlinkConfig {
    pub(super) fn check(&self, access: &Access) -> Result<()> {
        self.endpoint()?;
        if self.advertise_credentials && !matches!(access, Access::Credentials(_)) {
            return Err(Error::Config("`advertise_credentials` needs a `credentials_file`".into()));
        }
        Ok(())
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        match (&self.udp, &self.serial, self.baud) {
            (Some(peer), None, None) => Ok(Endpoint::Udp(peer.clone())),
            (None, Some(path), Some(Baud(speed))) => Ok(Endpoint::Serial(path.clone(), speed)),
            _ => Err(Error::Config("[mavlink] needs either `udp = \"HOST:PORT\"`, or `serial` and `baud`".into())),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "i64")]
pub struct Baud(BaudRate);

impl TryFrom<i64> for Baud {
    type Error = String;

    fn try_from(baud: i64) -> Result<Self, String> {
        let known = BAUD_RATES.iter().find(|rate| rate.0 == baud).map(|rate| Self(rate.1));
        known.ok_or_else(|| format!("it must be one of {}", BAUD_RATES.map(|rate| rate.0.to_string()).join(", ")))
    }
}

pub enum Endpoint {
    Udp(Peer),
    Serial(PathBuf, BaudRate),
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Udp(peer) => peer.fmt(f),
            Self::Serial(path, _) => write!(f, "{path:?}"),
        }
    }
}

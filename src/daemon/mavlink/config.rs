//! The `[mavlink]` table.

use std::path::PathBuf;

use serde::Deserialize;

use super::link::{BAUD_RATES, Endpoint};
use super::streams::Advertiser;
use crate::daemon::config::values::{Within, from_text};
use crate::daemon::output::Peer;
use crate::daemon::{Access, Error, Result};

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
    pub advertise_host: Option<Host>,
    /// Put the user name and password in the URL, for all on the link to read.
    pub advertise_credentials: bool,
}

impl MavlinkConfig {
    pub(in crate::daemon) fn check(&self, access: &Access) -> Result<()> {
        self.endpoint().and(Advertiser::new(self, access)).map(drop)
    }

    pub(super) fn endpoint(&self) -> Result<Endpoint> {
        match (&self.udp, &self.serial, self.baud) {
            (Some(peer), None, None) => Ok(Endpoint::Udp(peer.clone())),
            (None, Some(path), Some(Baud(speed))) => Ok(Endpoint::Serial(path.clone(), speed)),
            _ => Err(Error::Config("[mavlink] needs either `udp = \"HOST:PORT\"`, or `serial` and `baud`".into())),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "i64")]
pub struct Baud(libc::speed_t);

impl TryFrom<i64> for Baud {
    type Error = String;

    fn try_from(baud: i64) -> Result<Self, String> {
        let known = BAUD_RATES.iter().find(|rate| rate.0 == baud).map(|rate| Self(rate.1));
        known.ok_or_else(|| format!("it must be one of {}", BAUD_RATES.map(|rate| rate.0.to_string()).join(", ")))
    }
}

/// An address or a name, with no port.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct Host(pub(super) String);

from_text!(Host);

impl std::str::FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let peer = Peer { host: text.into(), port: 1 }.to_string().parse::<Peer>();
        peer.map(|peer| Self(peer.host))
            .map_err(|_| "it must be an address or a name with no port, such as 192.168.144.10")
    }
}

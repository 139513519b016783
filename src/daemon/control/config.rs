//! The `[http]` table.

use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use serde::Deserialize;

use crate::daemon::config::values::{Address, from_text};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HttpConfig {
    pub address: Address,
    /// What clients may call the server, besides its own addresses and names.
    pub hosts: Vec<HostName>,
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self { address: Address(SocketAddr::from((Ipv4Addr::LOCALHOST, 8080))), hosts: Vec::new() }
    }
}

/// A name or an IP address, as it stands in a URL, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostName(pub(super) String);
from_text!(HostName);

impl FromStr for HostName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(address) = text.trim_start_matches('[').trim_end_matches(']').parse::<std::net::IpAddr>() {
            return Ok(Self(address.to_canonical().to_string()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_plain =
            !name.is_empty() && name.chars().all(|sign| sign.is_ascii_alphanumeric() || "-_.".contains(sign));
        is_plain.then_some(Self(name)).ok_or_else(|| "it must be a name such as drone.lan, with no port".into())
    }
}

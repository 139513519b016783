//! The `[http]` table.

use std::net::{Ipv4Addr, SocketAddr};

use serde::Deserialize;

use super::network::{Address, HostName};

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

//! Addresses, hosts and paths on the network, checked as they are read.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::str::FromStr;
use std::{fmt, io};

use serde::Deserialize;

use super::values::from_text;

from_text!(Address, HostName, MountPath, Peer);

/// An IP address and a port, `localhost:PORT`, or a port alone, which is on loopback. No name is looked up, so what is
/// checked is what is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let port = || text.strip_prefix("localhost:").unwrap_or(text).parse().ok();
        let address = text.parse().ok().or_else(|| Some((Ipv4Addr::LOCALHOST, port()?).into()));
        address.map(Self).ok_or_else(|| "it must be an IP address and a port, such as 127.0.0.1:8554".into())
    }
}

/// A name or an IP address, as it stands in a URL, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostName(pub String);

impl FromStr for HostName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(address) = text.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
            return Ok(Self(address.to_canonical().to_string()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_plain =
            !name.is_empty() && name.chars().all(|sign| sign.is_ascii_alphanumeric() || "-_.".contains(sign));
        is_plain.then_some(Self(name)).ok_or_else(|| "it must be a name such as drone.lan, with no port".into())
    }
}

/// The path of a URL, of characters that no client escapes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct MountPath(String);

impl FromStr for MountPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = text.trim_matches('/');
        let is_plain = |part: &str| {
            part.contains(|c| c != '.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_good = path.len() <= 64 && path.split('/').all(is_plain);
        is_good.then(|| Self(format!("/{path}"))).ok_or("it must be up to 64 letters, digits and -_./, such as /front")
    }
}

impl fmt::Display for MountPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A host, by address or name, and a port.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Peer {
    pub host: String,
    pub port: u16,
}

impl Peer {
    /// A connected socket, which hears from no one else.
    pub fn connect(&self) -> io::Result<UdpSocket> {
        // Ground stations listen on IPv4.
        let address = (&*self.host, self.port).to_socket_addrs()?.min_by_key(|address| address.is_ipv6());
        let address = address.ok_or_else(|| io::Error::other("the name has no address"))?;
        let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0))?;
        socket.set_broadcast(true)?;
        socket.connect(address)?;
        Ok(socket)
    }
}

impl FromStr for Peer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let by_name = || {
            let (host, port) = text.split_once(':')?;
            let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            // Digits and dots alone are a mistyped address, which the resolver would complete with zeros.
            let is_name = is_plain && host.contains(|c: char| c.is_ascii_alphabetic());
            is_name.then_some(Self { host: host.into(), port: port.parse().ok()? })
        };
        let peer = match text.parse::<SocketAddr>() {
            Ok(address) if address.ip().is_unspecified() => None,
            Ok(address) => Some(Self { host: address.ip().to_string(), port: address.port() }),
            Err(_) => by_name(),
        };
        peer.filter(|peer| peer.port > 0).ok_or("it must be one host and a port, such as 192.168.1.20:5600")
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_is_one_host_and_a_port() {
        for text in ["192.168.1.20:5600", "[::1]:5600", "ground.local:1"] {
            assert_eq!(text.parse::<Peer>().unwrap().to_string(), text);
        }
        for text in ["5600", "192.168.1:5600", "0.0.0.0:5600", "host:0", "host", "udp://host:1", "a:b@host:1", ":1"] {
            assert!(text.parse::<Peer>().is_err(), "{text}");
        }
    }
}

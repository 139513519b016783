//! The values of the outputs' keys. Each is checked as it is read, so that an error has its line.

use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::ops::Deref;
use std::str::FromStr;
use std::{fmt, io};

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, de};

use crate::daemon::config::values::{Size, from_text};

from_text!(EvenSize, MountPath, Peer, super::SecretUrl);

/// One `[table]`, or any number of `[[table]]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Many<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> FromIterator<T> for Many<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        struct Tables<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Tables<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(table)).map(|one| vec![one])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, tables: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(tables))
            }
        }

        source.deserialize_any(Tables(PhantomData)).map(Self)
    }
}

/// A width and a height that subsampled chroma can have.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct EvenSize(pub (usize, usize));

impl FromStr for EvenSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Size { width, height } = text.parse()?;
        if (width | height).is_multiple_of(2) {
            Ok(Self((width, height)))
        } else {
            Err("both sides must be even".into())
        }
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
    pub(in crate::daemon) fn connect(&self) -> io::Result<UdpSocket> {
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

/// Bytes on a disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota(pub u64);

impl FromStr for Quota {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const UNITS: [(&str, u64); 6] = [
            ("MB", 1_000_000),
            ("GB", 1_000_000_000),
            ("TB", 1_000_000_000_000),
            ("MIB", 1 << 20),
            ("GIB", 1 << 30),
            ("TIB", 1 << 40),
        ];
        let text = text.trim().to_ascii_uppercase();
        let bytes =
            |(unit, size): (&str, u64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * size as f64);
        let bytes = UNITS.into_iter().find_map(bytes).filter(|bytes| (1e6..=1e15).contains(bytes));
        bytes.map(|bytes| Self(bytes as u64)).ok_or("it must be from \"1 MB\" to \"1000 TB\", such as \"20 GB\"")
    }
}

impl<'de> Deserialize<'de> for Quota {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        // A bare number gets the same advice as a string without a unit.
        String::deserialize(source).unwrap_or_default().parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_needs_its_unit() {
        assert_eq!(
            ["20 GB", "1.5gb", " 2 MiB"].map(|text| text.parse::<Quota>().unwrap().0),
            [20e9 as u64, 15e8 as u64, 2 << 20]
        );
        assert!(["20", "0 GB", "-1 GB", "nan GB", "1,5 GB", "GB"].iter().all(|text| text.parse::<Quota>().is_err()));
    }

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

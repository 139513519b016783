//! A camera's streams, and the addresses at which a ground station finds them.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use mavlink::dialects::common::VideoStreamType;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::daemon::camera::{Camera, OutputHandle, Target};
use crate::daemon::config::{Access, MavlinkConfig, Peer, Picture};
use crate::daemon::error::{Error, Result};

/// What the message holds, less the zero that ends it.
const MAX_URI: usize = 159;

#[derive(Clone)]
pub struct Advertiser {
    host: Option<String>,
    /// `USER:PASSWORD@`, or empty.
    login: String,
}

impl Advertiser {
    pub fn new(config: &MavlinkConfig, access: &Access) -> Self {
        let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let login = match access {
            Access::Credentials(login) if config.advertise_credentials => {
                format!("{}:{}@", escape(login.user()), escape(login.password()))
            }
            _ => String::new(),
        };
        Self { host: config.advertise_host.as_ref().map(|host| host.0.clone()), login }
    }

    /// In the order of their ids. Ground stations show the first, so that is a stabilized one.
    pub fn streams(&self, camera: &Camera) -> Result<Vec<Arc<OutputHandle>>> {
        let mut streams = camera.outputs();
        streams.retain(|stream| stream.target.is_stream());
        streams.sort_by_key(|stream| stream.picture == Picture::Raw);
        let longest_address = Some(Ipv4Addr::BROADCAST.into());
        if let Some(stream) = streams.iter().find(|stream| self.uri(stream, longest_address).1.len() > MAX_URI) {
            let remedy = "shorten its path, or any password that is advertised";
            return Err(Error::Config(format!("MAVLink can't carry {} in {MAX_URI} bytes; {remedy}", stream.target)));
        }
        Ok(streams)
    }

    /// `own_address` is ours on the MAVLink link.
    pub fn uri(&self, stream: &OutputHandle, own_address: Option<IpAddr>) -> (VideoStreamType, String) {
        let uri = match &stream.target {
            Target::Rtp(peer) => return (VideoStreamType::VIDEO_STREAM_TYPE_RTPUDP, peer.port.to_string()),
            Target::Rtsp { address, path } => {
                let bound = Some(address.ip()).filter(|ip| !ip.is_unspecified());
                let found = || bound.or(own_address.filter(|ip| !ip.is_loopback())).unwrap_or_else(first_interface);
                let host = self.host.clone().unwrap_or_else(|| found().to_string());
                format!("rtsp://{}{}{path}", self.login, Peer { host, port: address.port() })
            }
            // The login that publishes is never passed on.
            other => other.to_string(),
        };
        (VideoStreamType::VIDEO_STREAM_TYPE_RTSP, uri)
    }
}

/// The IPv4 address of the first interface that has a carrier, or else loopback's. It is looked up at each request,
/// since a radio may come up late.
fn first_interface() -> IpAddr {
    let is_up = |flags: InterfaceFlags| {
        flags.contains(InterfaceFlags::IFF_RUNNING) && !flags.contains(InterfaceFlags::IFF_LOOPBACK)
    };
    let mut up = getifaddrs().into_iter().flatten().filter(|interface| is_up(interface.flags));
    let found = up.find_map(|interface| Some(interface.address?.as_sockaddr_in()?.ip()));
    found.unwrap_or(Ipv4Addr::LOCALHOST).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_on_every_interface_is_advertised_at_one_that_can_be_reached() {
        let camera = Camera::new("test", Default::default());
        let uri = |bound: &str, host: Option<&str>, own: &str| {
            let target = Target::Rtsp { address: bound.parse().unwrap(), path: "/raw".into() };
            let stream = OutputHandle::register(&camera, &Arc::default(), target, Picture::Raw, None, None);
            Advertiser { host: host.map(Into::into), login: String::new() }.uri(&stream, own.parse().ok()).1
        };
        assert_eq!(uri("0.0.0.0:1", None, "192.0.2.1"), "rtsp://192.0.2.1:1/raw");
        assert_eq!(uri("[2001:db8::1]:1", None, "192.0.2.1"), "rtsp://[2001:db8::1]:1/raw");
        assert_eq!(uri("0.0.0.0:1", Some("drone.local"), "192.0.2.1"), "rtsp://drone.local:1/raw");
        for own in ["127.0.0.1", "serial"] {
            assert_eq!(uri("[::]:1", None, own), format!("rtsp://{}:1/raw", first_interface()));
        }
    }
}

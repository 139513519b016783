//! A camera's streams, and the addresses at which a ground station finds them.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use mavlink::dialects::common::VideoStreamType;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::MavlinkConfig;
use crate::daemon::output::{OutputHandle, Peer, Target};
use crate::daemon::{Access, Camera, Error, Picture, Result};

/// What the message holds, less the zero that ends it.
const MAX_URI: usize = 159;

#[derive(Clone)]
pub struct Advertiser {
    host: Option<String>,
    /// `USER:PASSWORD@`, or empty.
    login: String,
}

impl Advertiser {
    pub fn new(config: &MavlinkConfig, access: &Access) -> Result<Self> {
        let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let login = match (config.advertise_credentials, access) {
            (false, _) => String::new(),
            (true, Access::Credentials(login)) => format!("{}:{}@", escape(login.user()), escape(login.password())),
            (true, _) => return Err(Error::Config("`advertise_credentials` needs a `credentials_file`".into())),
        };
        Ok(Self { host: config.advertise_host.as_ref().map(|host| host.0.clone()), login })
    }

    /// In the order of their ids. Ground stations show the first, so that is a stabilized one.
    pub fn streams(&self, camera: &Camera) -> Result<Vec<Arc<OutputHandle>>> {
        let mut streams = camera.output_handles();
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
    let (mut list, mut found) = (std::ptr::null_mut(), None);
    // SAFETY: the list is read only between its making and its freeing, and an address of the family AF_INET is a
    // `sockaddr_in`.
    unsafe {
        if libc::getifaddrs(&mut list) == 0 {
            let entries = std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref());
            let mut running = entries
                .filter(|entry| entry.ifa_flags as i32 & (libc::IFF_RUNNING | libc::IFF_LOOPBACK) == libc::IFF_RUNNING);
            found = running.find_map(|entry| {
                entry.ifa_addr.as_ref().filter(|address| i32::from(address.sa_family) == libc::AF_INET)?;
                Some(Ipv4Addr::from(u32::from_be((*entry.ifa_addr.cast::<libc::sockaddr_in>()).sin_addr.s_addr)))
            });
            libc::freeifaddrs(list);
        }
    }
    found.unwrap_or(Ipv4Addr::LOCALHOST).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::wiring::Fan;

    #[test]
    fn a_server_on_every_interface_is_advertised_at_one_that_can_be_reached() {
        let tap = Fan::default().tap(&Arc::new(Camera::new("test", Default::default())), "rtsp".into(), Picture::Raw);
        let uri = |bound: &str, host: Option<&str>, own: &str| {
            let target = Target::Rtsp { address: bound.parse().unwrap(), path: "/raw".into() };
            let stream = OutputHandle::register(&tap, target, Picture::Raw, None, None);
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

//! Who gets an answer.
//!
//! A page of another site, open in the pilot's browser, can reach loopback and has the pilot's login. It gives itself
//! away by its Origin, or by its Host if it has pointed its own name at this machine.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HOST, HeaderMap, ORIGIN};
use hyper::http::uri::Authority;
use sha2::{Digest, Sha256};

use crate::daemon::config::{Access, HostName, HttpConfig};

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    ForeignHost,
    ForeignOrigin,
    NoLogin,
    WrongLogin,
}

pub struct Gate {
    hosts: Vec<HostName>,
    /// Logins are compared by their hashes, so the time taken tells nothing of the password.
    login: Option<[u8; 32]>,
}

impl Gate {
    pub fn new(config: &HttpConfig, access: &Access) -> Self {
        let mut hosts = config.hosts.clone();
        // The log names the address as it was given, which may be 0.0.0.0.
        let mut own = vec!["localhost".into(), config.address.0.ip().to_string()];
        // Anyone on the network can answer for the machine's name, so it must not lead to a server on loopback.
        if !config.address.0.ip().to_canonical().is_loopback()
            && let Ok(name) = std::fs::read_to_string("/proc/sys/kernel/hostname")
        {
            own.extend([name.trim().into(), format!("{}.local", name.trim())]);
        }
        hosts.extend(own.iter().filter_map(|name| name.parse().ok()));
        let login = match access {
            Access::Credentials(known) => Some(Sha256::digest(format!("{}:{}", known.user(), known.password())).into()),
            Access::Local | Access::Anonymous => None,
        };
        Self { hosts, login }
    }

    /// `local` is the address that the client connected to.
    pub fn check(&self, headers: &HeaderMap, local: IpAddr) -> Result<(), Refusal> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(HOST.as_str()).filter(|host| self.is_own(host, local)).ok_or(Refusal::ForeignHost)?;
        // A proxy in front may have added TLS.
        let is_own =
            |origin: &str| ["http", "https"].iter().any(|s| origin.eq_ignore_ascii_case(&format!("{s}://{host}")));
        // A picture or a script is fetched without an Origin. A link to the page is welcome.
        let is_embedded = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
            && text("sec-fetch-dest") != Some("document");
        if is_embedded || !text(ORIGIN.as_str()).is_none_or(is_own) {
            return Err(Refusal::ForeignOrigin);
        }
        let Some(login) = self.login else { return Ok(()) };
        let given = text(AUTHORIZATION.as_str()).ok_or(Refusal::NoLogin)?.split_once(' ');
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
        let given = given.and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim()).ok());
        if given.is_some_and(|given| Sha256::digest(given)[..] == login) { Ok(()) } else { Err(Refusal::WrongLogin) }
    }

    /// The port is free, since a tunnel changes it.
    fn is_own(&self, host: &str, local: IpAddr) -> bool {
        let authority = host.parse::<Authority>().ok().filter(|_| !host.contains('@'));
        authority.and_then(|authority| authority.host().parse::<HostName>().ok()).is_some_and(|name| {
            self.hosts.contains(&name) || name.0.parse().is_ok_and(|ip: IpAddr| ip == local || ip.is_loopback())
        })
    }
}

#[cfg(test)]
mod tests {
    use hyper::header::{HeaderName, HeaderValue};

    use super::*;

    fn check(headers: &[(&'static str, &str)]) -> Result<(), Refusal> {
        let config = HttpConfig { hosts: vec!["Drone.example".parse().unwrap()], ..HttpConfig::default() };
        let headers = headers
            .iter()
            .map(|&(name, value)| (HeaderName::from_static(name), HeaderValue::from_bytes(value.as_bytes()).unwrap()));
        Gate::new(&config, &Access::Local).check(&headers.collect(), [192, 0, 2, 7].into())
    }

    #[test]
    fn only_the_server_s_own_names_are_hosts() {
        for host in ["localhost", "LOCALHOST.:1", "127.0.0.1:9", "[::1]:80", "192.0.2.7:8080", "drone.example:1"] {
            assert_eq!(check(&[("host", host)]), Ok(()), "{host}");
        }
        for host in ["", "other.example", "192.0.2.8", "localhost.example", "127.0.0.1.example", "a@localhost", "é"] {
            assert_eq!(check(&[("host", host)]), Err(Refusal::ForeignHost), "{host}");
        }
        assert_eq!(check(&[]), Err(Refusal::ForeignHost));
    }

    #[test]
    fn only_the_server_s_own_page_is_an_origin() {
        let host = ("host", "localhost:8080");
        assert_eq!(check(&[host, ("origin", "http://localhost:8080"), ("sec-fetch-site", "same-origin")]), Ok(()));
        for origin in ["null", "", "http://localhost:3000", "http://localhost:8080.example", "http://other.example"] {
            assert_eq!(check(&[host, ("origin", origin)]), Err(Refusal::ForeignOrigin), "{origin}");
        }
        let from_elsewhere = |what| check(&[host, ("sec-fetch-site", "cross-site"), ("sec-fetch-dest", what)]);
        assert_eq!(from_elsewhere("image"), Err(Refusal::ForeignOrigin));
        assert_eq!(from_elsewhere("document"), Ok(()));
    }
}

//! An RTSP URL that may hold a login or a token, and never prints them.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::Credentials;
use super::values::from_text;

#[derive(Clone, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct SecretUrl {
    /// The scheme, host, port and path.
    public: String,
    /// With its question mark, or empty.
    query: String,
    credentials: Option<Credentials>,
    port: u16,
}

from_text!(SecretUrl);

impl SecretUrl {
    /// Without the login, which goes to an element as properties.
    pub fn location(&self) -> String {
        [self.public.as_str(), &self.query].concat()
    }

    pub fn credentials(&self) -> Option<&Credentials> {
        self.credentials.as_ref()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// For messages from a server or a library, which may quote the URL.
    pub fn scrub(&self, text: &str) -> String {
        if self.query.is_empty() { text.into() } else { text.replace(&self.query, "") }
    }
}

impl FromStr for SecretUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const SHAPE: &str = "it must look like rtsp://HOST:PORT/PATH or rtsps://USER:PASSWORD@HOST/PATH";
        const LOGIN: &str = "its login must be USER:PASSWORD, with / as %2F, ? as %3F and % as %25";
        let (scheme, rest) = text.trim().split_once("://").ok_or(SHAPE)?;
        let scheme = scheme.to_ascii_lowercase();
        // An @ after a slash may end a password or lie in the path. A guess could print the password as a path.
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let read = |login: &str| {
            let (user, password) = login.split_once(':').filter(|_| !login.contains(['/', '?']))?;
            let [user, password] = [user, password].map(|part| percent_decode_str(part).decode_utf8().ok());
            Credentials::new(&user?, &password?).ok()
        };
        let credentials = login.map(|login| read(login).ok_or(LOGIN)).transpose()?;

        let (public, query) = place.split_at(place.find('?').unwrap_or(place.len()));
        let authority = public.split('/').next().unwrap_or_default();
        // GStreamer takes 554 for both schemes.
        let (host, port) =
            authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).unwrap_or((authority, "554"));
        let is_good =
            ["rtsp", "rtsps"].contains(&&*scheme) && !host.is_empty() && place.bytes().all(|c| c.is_ascii_graphic());
        let port = port.parse().ok().filter(|&port| is_good && port > 0).ok_or(SHAPE)?;
        Ok(Self { public: format!("{scheme}://{public}"), query: query.into(), credentials, port })
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.public)
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_and_the_query_are_used_and_never_printed() {
        let url: SecretUrl = "RTSP://pilot:se@c%2Fret#@[::1]:8554/a/b?jwt=secret".parse().unwrap();
        assert_eq!(format!("{url} {url:?}"), "rtsp://[::1]:8554/a/b rtsp://[::1]:8554/a/b");
        assert_eq!((url.location().as_str(), url.port()), ("rtsp://[::1]:8554/a/b?jwt=secret", 8554));
        assert_eq!(url.credentials().map(Credentials::password), Some("se@c/ret#"));
        assert_eq!(url.scrub(&format!("no {}.", url.location())), "no rtsp://[::1]:8554/a/b.");
        assert_eq!("rtsps://[::1]/a".parse::<SecretUrl>().unwrap().port(), 554);
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for text in [
            "host/a",
            "rtmp://host/a",
            "rtsp://a:1/secret@host/a",
            "rtsp://a:secret/a",
            "rtsp://secret@h/",
            "rtsp:///a",
            "rtsp://h/a b",
        ] {
            assert!(text.parse::<SecretUrl>().is_err(), "{text}");
        }
    }
}

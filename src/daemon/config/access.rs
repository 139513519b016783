//! Who may watch.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::daemon::error::{Error, Result};

const MAX_FILE_BYTES: usize = 1024;

#[derive(Clone, Debug, Default)]
pub enum Access {
    /// Anyone on this machine. An address beyond loopback is refused.
    #[default]
    Local,
    /// Anyone who can reach the address.
    Anonymous,
    Credentials(Credentials),
}

impl Access {
    /// Fails if listening on `address` would let in people whom the user didn't choose to let in.
    pub fn check(&self, address: SocketAddr) -> Result<()> {
        match self {
            Self::Local if !address.ip().to_canonical().is_loopback() => Err(Error::Unprotected(address)),
            _ => Ok(()),
        }
    }
}

/// A user name and a password. Neither is ever printed.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    user: String,
    password: String,
}

impl Credentials {
    /// Reads one line, `USER:PASSWORD`. Errors leave out the path, in case the password was typed in its place.
    pub fn load(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::Credentials(format!("cannot be read: {error}"));
        let (file, mut text) = (File::open(path).map_err(unreadable)?, String::new());
        (&file).take(MAX_FILE_BYTES as u64 + 1).read_to_string(&mut text).map_err(unreadable)?;
        let credentials = Self::parse(&text)?;
        if file.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o004 != 0) {
            tracing::warn!("every user of this machine can read the credentials file; `chmod 600` it");
        }
        Ok(credentials)
    }

    fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_FILE_BYTES {
            return Err(Error::Credentials(format!("is longer than {MAX_FILE_BYTES} bytes")));
        }
        let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        let (user, password) = line.split_once(':').unwrap_or_default();
        Self::new(user, password)
    }

    pub(super) fn new(user: &str, password: &str) -> Result<Self> {
        let refuse = |reason: &str| Err(Error::Credentials(reason.into()));
        // The name travels between quotes, which the server doesn't unescape.
        if user.contains(['"', '\\']) {
            return refuse("has a quote or a backslash in the user name");
        }
        if [user, password].iter().any(|part| part.is_empty() || part.contains(char::is_control)) {
            return refuse("must hold one line of the form USER:PASSWORD");
        }
        Ok(Self { user: user.into(), password: password.into() })
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn password(&self) -> &str {
        &self.password
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_served_without_a_choice() {
        let credentials = Access::Credentials(Credentials::parse("pilot:secret").unwrap());
        for address in ["127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            Access::Local.check(address.parse().unwrap()).unwrap();
        }
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[::ffff:0.0.0.0]:1", "[2001:db8::1]:1"] {
            let address = address.parse().unwrap();
            let error = Access::Local.check(address).unwrap_err().to_string();
            assert!(error.contains("--credentials-file") && error.contains("--anonymous"), "{error}");
            Access::Anonymous.check(address).unwrap();
            credentials.check(address).unwrap();
        }
    }

    #[test]
    fn a_password_is_kept_as_typed_and_never_printed() {
        let credentials = Credentials::parse("\u{feff}pilot: se:cret \r\n").unwrap();
        assert_eq!((credentials.user(), credentials.password()), ("pilot", " se:cret "));
        assert!(!format!("{credentials:?}").contains("cret"));
        for text in
            ["", "secret", ":secret", "secret:", "a:secret\nb:c", "a:\0secret", "a\":secret", &"secret:".repeat(200)]
        {
            assert!(!Credentials::parse(text).unwrap_err().to_string().contains("secret"));
        }
    }
}

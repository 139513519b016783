//! The daemon's configuration: one TOML file, or the same built from flags.

mod access;
mod camera;
mod file;
mod format;
mod http;
mod input;
mod mavlink;
mod network;
mod outputs;
mod rotation;
#[cfg(test)]
mod tests;
mod url;
mod values;

use std::path::PathBuf;

use serde::Deserialize;

pub use self::access::{Access, Credentials};
pub use self::camera::{CameraConfig, Wish};
pub use self::format::{FORMATS, Fourcc, Packing};
pub use self::http::HttpConfig;
pub use self::input::{Input, Place};
pub use self::mavlink::{Endpoint, MavlinkConfig};
pub use self::network::{HostName, Peer};
pub use self::outputs::*;
pub use self::rotation::Rotation;
pub use self::url::SecretUrl;
pub use self::values::{Control, Controls, EvenSize, Fps, Quota, Size};
use super::error::{Error, Result};

pub const MAX_CAMERAS: usize = 8;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// One line, `USER:PASSWORD`, that clients must know.
    pub credentials_file: Option<PathBuf>,
    /// Serve beyond loopback with no password.
    #[serde(default)]
    pub anonymous: bool,
    /// The page, the API and the metrics.
    pub http: Option<HttpConfig>,
    pub mavlink: Option<MavlinkConfig>,
    #[serde(default, rename = "camera")]
    pub cameras: Vec<CameraConfig>,
}

impl Config {
    /// Finds what can be found without opening a device or a socket. `more` checks a camera further. Returns who may
    /// connect.
    pub(super) fn check(&self, more: impl Fn(&CameraConfig) -> Result<()>) -> Result<Access> {
        let access = match (&self.credentials_file, self.anonymous) {
            (Some(_), true) => {
                Err(Error::Config("`credentials_file` and `anonymous = true` exclude each other".into()))?
            }
            (Some(path), false) => Access::Credentials(Credentials::load(path)?),
            (None, true) => Access::Anonymous,
            (None, false) => Access::Local,
        };
        self.http.iter().try_for_each(|http| access.check(http.address.0))?;
        self.mavlink.iter().try_for_each(|mavlink| mavlink.check(&access))?;
        let count = self.cameras.len();
        if !(1..=MAX_CAMERAS).contains(&count) {
            return Err(Error::Config(format!("there are {count} [[camera]] tables, but must be 1 to {MAX_CAMERAS}")));
        }
        for (index, camera) in self.cameras.iter().enumerate() {
            let checked = self.cameras[..index].iter().try_for_each(|earlier| camera.check_against(earlier));
            checked.and_then(|()| camera.check()).and_then(|()| more(camera)).map_err(|error| match count {
                1 => error,
                _ => Error::Config(format!("camera {} ({}): {error}", index + 1, camera.name.as_str())),
            })?;
        }
        Outputs::check(self.cameras.iter().map(|camera| (camera.name.as_str(), &camera.output)), &access)?;
        Ok(access)
    }
}

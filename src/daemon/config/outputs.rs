//! What a camera's `output` tables in the configuration hold.

use std::collections::HashSet;
use std::path::{self, PathBuf};

use serde::{Deserialize, Serialize};

use super::network::{Address, MountPath, Peer};
use super::values::{EvenSize, Many, Quota, Within};
use super::{Access, Credentials, Input, Place, SecretUrl};
use crate::daemon::error::{Error, Result};

/// The most outputs of one camera.
const MAX_OUTPUTS: usize = 16;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Outputs {
    pub loopback: Many<LoopbackConfig>,
    pub rtsp: Many<RtspConfig>,
    pub rtp: Many<RtpConfig>,
    pub publish: Many<PublishConfig>,
    pub record: Many<RecordConfig>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    #[default]
    H264,
    H265,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Picture {
    #[default]
    Stabilized,
    Raw,
}

impl Picture {
    pub fn name(self) -> &'static str {
        if self == Self::Raw { "raw" } else { "stabilized" }
    }
}

/// In kbit/s.
pub type Bitrate = Within<100, 100_000>;

/// What all outputs that encode have in common.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coding {
    pub picture: Picture,
    pub size: Option<EvenSize>,
    pub codec: Codec,
    pub bitrate: Option<Bitrate>,
}

/// Declares a table that also has the keys of [`Coding`]. With `#[serde(flatten)]`, errors would lose their line.
macro_rules! coded {
    ($name:ident { $($(#[$about:meta])* $key:ident: $kind:ty),* $(,)? }) => {
        #[derive(Clone, Debug, Deserialize, PartialEq)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$about])* pub $key: $kind,)*
            #[serde(default)]
            pub picture: Picture,
            pub size: Option<EvenSize>,
            #[serde(default)]
            pub codec: Codec,
            pub bitrate: Option<Bitrate>,
        }

        impl $name {
            pub fn new($($key: $kind,)* Coding { picture, size, codec, bitrate }: Coding) -> Self {
                Self { $($key,)* picture, size, codec, bitrate }
            }

            pub fn coding(&self) -> Coding {
                Coding { picture: self.picture, size: self.size, codec: self.codec, bitrate: self.bitrate }
            }
        }
    };
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct LoopbackConfig {
    pub device: PathBuf,
    #[serde(default)]
    pub picture: Picture,
    pub size: Option<EvenSize>,
}

coded!(RtspConfig {
    /// Port 0 takes any free port, which is logged.
    #[serde(default = "RtspConfig::usual_address")]
    address: Address,
    path: Option<MountPath>,
});

coded!(RtpConfig { peer: Peer });

coded!(PublishConfig { url: SecretUrl, credentials_file: Option<PathBuf>, });

coded!(RecordConfig {
    folder: PathBuf,
    /// It has no default, since it decides when recordings are deleted.
    quota: Quota,
    segment_seconds: Option<Within<1, 3600>>,
    /// Unless it is false, recording needs no command to begin.
    autostart: Option<bool>,
});

impl RtspConfig {
    pub fn usual_address() -> Address {
        Address(([127, 0, 0, 1], 8554).into())
    }

    /// Where it is served, the path to tell of first. The first camera's short path outlasts adding a second camera.
    pub fn paths(&self, camera: &str, is_first: bool) -> Vec<String> {
        let picture = self.picture.name();
        match &self.path {
            Some(path) => vec![path.to_string()],
            None if is_first => vec![format!("/{picture}"), format!("/{camera}/{picture}")],
            None => vec![format!("/{camera}/{picture}")],
        }
    }
}

impl PublishConfig {
    pub fn credentials(&self) -> Result<Option<Credentials>> {
        match (&self.credentials_file, self.url.credentials()) {
            (Some(_), Some(_)) => Err(Error::Config(format!("{} has both a login and a credentials_file", self.url))),
            (Some(file), None) => Credentials::load(file).map(Some),
            (None, login) => Ok(login.cloned()),
        }
    }
}

impl RecordConfig {
    /// How the names of its files begin.
    pub fn stem(&self, camera: &str) -> String {
        format!("{camera}-{}", self.picture.name())
    }
}

impl Outputs {
    pub fn len(&self) -> usize {
        self.loopback.len() + self.rtsp.len() + self.rtp.len() + self.publish.len() + self.record.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Finds what is wrong with the outputs of all cameras, given by name and in order. It changes nothing.
    pub fn check<'a>(cameras: impl IntoIterator<Item = (&'a str, &'a Self)>, access: &Access) -> Result<()> {
        let mut taken = HashSet::new();
        for (index, (camera, outputs)) in cameras.into_iter().enumerate() {
            let refuse = |reason: String| Err(Error::Config(format!("camera {camera:?} {reason}")));
            if outputs.len() > MAX_OUTPUTS {
                return refuse(format!("has {} outputs, but may have at most {MAX_OUTPUTS}", outputs.len()));
            }
            if !cfg!(feature = "gstreamer") && outputs.len() > outputs.loopback.len() {
                return refuse("can have only loopback outputs, since this build has no `gstreamer` feature".into());
            }
            outputs.rtsp.iter().try_for_each(|rtsp| access.check(rtsp.address.0))?;
            outputs.publish.iter().try_for_each(|publish| publish.credentials().map(drop))?;
            for (place, key) in outputs.places(camera, index == 0) {
                if !taken.insert(place.clone()) {
                    return refuse(format!("has an output to {place}, which another output uses; change its `{key}`"));
                }
            }
        }
        Ok(())
    }

    pub(super) fn check_input(&self, input: &Input) -> Result<()> {
        for LoopbackConfig { device, .. } in self.loopback.iter() {
            let is_device =
                |path: &PathBuf| device.canonicalize().is_ok_and(|own| path.canonicalize().ok() == Some(own));
            if matches!(input, Input::Device(Place::Path(camera)) if is_device(camera)) {
                return Err(Error::Loopback { path: device.clone(), reason: "it is also the input".into() });
            }
        }
        Ok(())
    }

    /// What the outputs can't share, each with the key that sets it.
    fn places(&self, camera: &str, is_first: bool) -> Vec<(String, &'static str)> {
        let real = |path: &PathBuf| path.canonicalize().or_else(|_| path::absolute(path)).unwrap_or(path.clone());
        let mut places = Vec::new();
        places.extend(self.loopback.iter().map(|loopback| (format!("{:?}", real(&loopback.device)), "device")));
        for rtsp in self.rtsp.iter() {
            let paths = rtsp.paths(camera, is_first).into_iter();
            places.extend(paths.map(|path| (format!("rtsp://{}{path}", rtsp.address.0), "path")));
        }
        places.extend(self.rtp.iter().map(|rtp| (rtp.peer.to_string(), "peer")));
        places.extend(self.publish.iter().map(|publish| (publish.url.to_string(), "url")));
        let files = |record: &RecordConfig| real(&record.folder).join(record.stem(camera) + "-*.ts");
        places.extend(self.record.iter().map(|record| (format!("{:?}", files(record)), "folder")));
        places
    }
}

#[cfg(all(test, feature = "gstreamer"))]
mod tests {
    use super::*;

    fn check(cameras: &[(&str, &str)]) -> Result<(), String> {
        let parsed: Vec<Outputs> = cameras.iter().map(|(_, text)| toml::from_str(text).unwrap()).collect();
        let named = cameras.iter().map(|camera| camera.0).zip(&parsed);
        Outputs::check(named, &Access::Local).map_err(|error| error.to_string())
    }

    #[test]
    fn a_bad_value_is_found_on_its_line_with_what_is_allowed() {
        let cases = [
            ("[rtsp]\ncodec = 'vp9'", "`h264` or `h265`"),
            ("[[rtsp]]\npicture = 'steady'", "`stabilized`"),
            ("[[rtsp]]\nbitrate = 99", "100"),
            ("[[rtsp]]\nsize = '641x360'", "even"),
            ("[[rtsp]]\npath = '/a b'", "letters"),
            ("[[rtp]]\npeer = '127.0.0.1'", ":5600"),
            ("[record]\nquota = '20'", "20 GB"),
            ("[publish]\nurl = 'http://127.0.0.1/a'", "rtsp://"),
            ("[loopback]\ncodec = 'h264'", "`device`"),
        ];
        for (text, allowed) in cases {
            let error = toml::from_str::<Outputs>(text).unwrap_err();
            assert!(error.message().contains(allowed), "{error}");
            assert!(error.span().unwrap().start > text.find('\n').unwrap(), "{error}");
        }
    }

    #[test]
    fn outputs_that_would_collide_are_refused() {
        check(&[("a", "[[rtsp]]\n[[rtsp]]\npicture = 'raw'"), ("b", "[rtsp]")]).unwrap();
        let record = |folder| format!("[[record]]\nquota = '1 GB'\nfolder = '{folder}'\n");
        check(&[("a", &record("x")), ("b", &record("x"))]).unwrap();
        let cases = [
            ("[rtsp]", "[rtsp]\npath = 'stabilized'", "`path`"),
            ("[loopback]\ndevice = '/dev/null'", "[loopback]\ndevice = '/dev/../dev/null'", "`device`"),
            ("[rtp]\npeer = '127.0.0.1:5600'", "[rtp]\npeer = '127.0.0.1:5600'", "`peer`"),
            ("", &(record("x") + &record("./x/")), "`folder`"),
            ("", "[rtsp]\naddress = '0.0.0.0:8554'", "anonymous"),
        ];
        for (first, second, cause) in cases {
            let error = check(&[("a", first), ("b", second)]).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}

//! The formats that can be written, by extension, and what each can hold.

use std::path::Path;

use super::Cause;

/// Containers that are treated alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// MP4 and MOV: the ones with edit lists and a display matrix.
    Iso,
    /// Has no times, only a rate.
    Avi,
    WebM,
    Other,
}

/// What audio becomes when it cannot be copied.
#[derive(Clone, Copy, Debug)]
pub enum AudioCodec {
    Aac,
    Flac,
    Opus,
    Pcm,
}

#[derive(Debug)]
#[cfg_attr(not(feature = "gstreamer"), expect(dead_code))]
pub struct Container {
    pub name: &'static str,
    extensions: &'static [&'static str],
    pub family: Family,
    pub muxer: &'static str,
    pub properties: &'static [(&'static str, &'static str)],
    /// The muxer's template for audio pads.
    pub audio_pad: &'static str,
    pub audio: AudioCodec,
    /// It can state the times of frames that are stored out of order, from the very first.
    pub reorders: bool,
}

const MP4: Container = Container {
    name: "MP4",
    extensions: &["mp4", "m4v"],
    family: Family::Iso,
    muxer: "mp4mux",
    properties: &[],
    audio_pad: "audio_%u",
    audio: AudioCodec::Aac,
    reorders: true,
};
const TS: Container = Container {
    name: "MPEG-TS",
    extensions: &["ts"],
    family: Family::Other,
    muxer: "mpegtsmux",
    audio_pad: "sink_%d",
    ..MP4
};

static CONTAINERS: [Container; 8] = [
    MP4,
    Container { name: "MOV", extensions: &["mov"], muxer: "qtmux", ..MP4 },
    Container {
        name: "MKV",
        extensions: &["mkv"],
        family: Family::Other,
        muxer: "matroskamux",
        audio: AudioCodec::Flac,
        ..MP4
    },
    Container {
        name: "WebM",
        extensions: &["webm"],
        family: Family::WebM,
        muxer: "webmmux",
        audio: AudioCodec::Opus,
        ..MP4
    },
    Container {
        name: "AVI",
        extensions: &["avi"],
        family: Family::Avi,
        muxer: "avimux",
        audio: AudioCodec::Pcm,
        reorders: false,
        ..MP4
    },
    TS,
    Container { extensions: &["mts", "m2ts"], properties: &[("m2ts-mode", "true")], ..TS },
    Container { name: "FLV", extensions: &["flv"], muxer: "flvmux", audio_pad: "audio", reorders: false, ..TS },
];

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Y4m,
    Container(&'static Container),
}

impl Format {
    /// By the extension, in any case. A pipe or device with no known one gets Y4M.
    pub fn of(path: &Path, is_file: bool) -> Result<Self, Cause> {
        let named = |extension: &&str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
        match CONTAINERS.iter().find(|container| container.extensions.iter().any(named)) {
            Some(Container { name, family: Family::Iso | Family::Avi, .. }) if !is_file => {
                Err(Cause(format!("{name} needs a file that it can seek in; Y4M, MKV and MPEG-TS can go to a pipe")))
            }
            Some(container) => Ok(Self::Container(container)),
            None if named(&"y4m") || !is_file => Ok(Self::Y4m),
            None => {
                let known: Vec<_> = CONTAINERS.iter().flat_map(|container| container.extensions).copied().collect();
                Err(Cause(format!("its extension must name a format: y4m, {}", known.join(", "))))
            }
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Y4m => "Y4M",
            Self::Container(container) => container.name,
        }
    }

    pub fn holds_orientation(self) -> bool {
        matches!(self, Self::Container(Container { family: Family::Iso, .. }))
    }

    pub fn holds_times(self) -> bool {
        matches!(self, Self::Container(container) if container.family != Family::Avi)
    }
}

impl std::fmt::Display for AudioCodec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Aac => "AAC",
            Self::Flac => "FLAC",
            Self::Opus => "Opus",
            Self::Pcm => "PCM",
        })
    }
}

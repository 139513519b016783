//! The flags of `evenkeel run` that choose its outputs.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::anyhow;
use evenkeel::daemon::config::{
    Bitrate, Codec, Coding, EvenSize, LoopbackConfig, Outputs, PublishConfig, Quota, RecordConfig, RtpConfig,
    RtspConfig,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Outputs")]
pub struct OutputFlags {
    /// A v4l2loopback device to write to, which other programs open as a webcam
    #[arg(long, value_name = "DEVICE")]
    loopback: Option<PathBuf>,
    /// Serve at rtsp://ADDRESS:PORT/stabilized [default with no other output and no --http: 127.0.0.1:8554]
    #[arg(long, value_name = "ADDRESS:PORT")]
    rtsp: Option<String>,
    /// Send RTP over UDP to a ground station, which usually listens on port 5600
    #[arg(long, value_name = "HOST:PORT")]
    rtp: Option<String>,
    /// Publish to an RTSP server such as MediaMTX
    #[arg(long, value_name = "URL")]
    publish: Option<String>,
    /// Record into a folder, in segments of a minute
    #[arg(long, value_name = "FOLDER", requires = "quota")]
    record: Option<PathBuf>,
    /// How much the recording may hold, such as 20GB, before its oldest segment is deleted
    #[arg(long, value_name = "SIZE", requires = "record")]
    quota: Option<Quota>,
    /// The size of every output [default: the input's, and for streams at most 1280x720]
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    output_size: Option<EvenSize>,
    /// For streams and the recording [default: h264]
    #[arg(long)]
    codec: Option<Codec>,
    /// In kbit/s [default: 2000 for a stream and 6000 for a recording at 720p, and more for more pixels]
    #[arg(long, value_name = "KBITS", allow_negative_numbers = true)]
    bitrate: Option<Bitrate>,
}

impl OutputFlags {
    /// With a page to watch on, no output is needed.
    pub fn outputs(&self, has_page: bool) -> anyhow::Result<Outputs> {
        let (picture, size) = (Default::default(), self.output_size);
        let coding = Coding { picture, size, codec: self.codec.unwrap_or_default(), bitrate: self.bitrate };
        let record = self.record.clone().zip(self.quota);
        let mut outputs = Outputs {
            loopback: self.loopback.iter().map(|path| LoopbackConfig { device: path.clone(), picture, size }).collect(),
            rtsp: parse("--rtsp", &self.rtsp)?.map(|address| RtspConfig::new(address, None, coding)).collect(),
            rtp: parse("--rtp", &self.rtp)?.map(|peer| RtpConfig::new(peer, coding)).collect(),
            publish: parse("--publish", &self.publish)?.map(|url| PublishConfig::new(url, None, coding)).collect(),
            record: record.into_iter().map(|(to, quota)| RecordConfig::new(to, quota, None, None, coding)).collect(),
        };
        if outputs.is_empty() && !has_page {
            outputs.rtsp.0.push(RtspConfig::new(RtspConfig::usual_address(), None, coding));
        }
        if outputs.len() == outputs.loopback.len() && (self.bitrate.is_some() || self.codec.is_some()) {
            anyhow::bail!("--bitrate and --codec need --rtsp, --rtp, --publish or --record");
        }
        Ok(outputs)
    }
}

/// Not left to clap, which would repeat a bad value with any password in it.
fn parse<T: FromStr<Err: Display>>(
    flag: &str,
    text: &Option<String>,
) -> anyhow::Result<impl Iterator<Item = T> + use<T>> {
    let value = text.as_deref().map(str::parse).transpose().map_err(|reason| anyhow!("{flag}: {reason}"))?;
    Ok(value.into_iter())
}

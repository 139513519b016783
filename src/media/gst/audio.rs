//! Carries an audio track from the input to the output's muxer: as it is where the container can hold it.

use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;

use super::input::{Track, parser};
use super::{DISCARD, Input, add_chain, element, factories, field, media_type, on_new_pad, pad, time_on};
use crate::media::Cause;
use crate::media::format::{AudioCodec, Container, Family};

/// The samples that FFmpeg's AAC encoder puts before the first real one.
const AAC_PRIMING: u64 = 1024;
const AAC_RATES: [i32; 11] = [8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000];
/// GStreamer's channel masks for 3.0, quadraphonic, 5.0, 5.1, 6.1 and 7.1 sound.
const SURROUND: [u64; 6] = [0x7, 0x33, 0x37, 0x3f, 0x13f, 0xc3f];
/// For each channel, in bits a second.
const BITRATE: i32 = 96_000;

/// Links track `number` to the muxer. Returns how much of its start is not to be heard, or `None`, with a warning, if
/// it has to be left out.
pub fn carry(
    (input, track, number): (&Input, &Track, usize),
    container: &Container,
    bin: &gst::Bin,
    muxer: &gst::Element,
) -> Result<Option<Duration>, Cause> {
    let (name, kind) = (container.name, media_type(&track.caps));
    let template = muxer.pad_template(container.audio_pad).ok_or_else(|| Cause(format!("{name} takes no audio")))?;
    // qtmux takes Opus although MOV does not define it, and tsdemux leaves most of its packets without a time.
    let is_unfit_opus = kind == "audio/x-opus" && (container.muxer == "qtmux" || input.is_read_by("tsdemux"));
    let copy = fits(&track.caps, template.caps()) && !is_unfit_opus;
    if !copy && kind != "audio/x-raw" && factories(gst::ElementFactoryType::DECODER, &track.caps).is_empty() {
        tracing::warn!(
            "audio track {number} is left out: {name} cannot hold {kind}, and no decoder for it is installed"
        );
        return Ok(None);
    }
    let Some(end) = muxer.request_pad(&template, None, None) else {
        tracing::warn!("audio track {number} is left out: {name} holds no more");
        return Ok(None);
    };

    // Only an edit list can hide the packets that lead a decoder in. Elsewhere they would delay the sound.
    let has_edits = container.family == Family::Iso;
    let (mut chain, last): (Vec<_>, _) = (parser(&track.caps)?.into_iter().collect(), element("identity", &[])?);
    let hidden = if copy {
        let lead = if has_edits { -input.start(track).min(0) } else { 0 };
        if kind == "audio/x-flac" {
            // For the headers that muxers want. It is not among the usual parsers, since a decoder's own can't follow it.
            chain.push(element("flacparse", &[])?);
        }
        chain.push(last.clone());
        input.feed(track, lead, bin, add_chain(bin, &chain)?)?;
        Duration::from_nanos(lead as u64)
    } else {
        tracing::warn!("audio track {number} is re-encoded as {}: {name} cannot hold this {kind}", container.audio);
        let (mut encoders, priming) = encoders(container.audio, &track.caps)?;
        if !has_edits {
            pad(&encoders[encoders.len() - 1], "src").set_offset(-(priming.as_nanos() as i64));
        }
        encoders.push(last.clone());
        let (start, decoder) = (add_chain(bin, &encoders)?, element("decodebin", &[])?);
        on_new_pad(&decoder, move |_, decoded| Ok(decoded.link(&start).map(drop)?));
        chain.push(decoder);
        input.feed(track, 0, bin, add_chain(bin, &chain)?)?;
        priming
    };
    let last = pad(&last, "src");
    // Some muxers would move a packet from before the start to the start, and all the sound after it with it.
    last.add_probe(gst::PadProbeType::BUFFER, |pad, info| {
        match info.buffer().and_then(|packet| time_on(pad, packet)) {
            Some(..0) => DISCARD,
            _ => gst::PadProbeReturn::Ok,
        }
    });
    last.link(&end)?;
    Ok(Some(hidden))
}

/// Whether a muxer takes a track, given that the AAC parser converts between framings.
fn fits(track: &gst::Caps, muxer: &gst::Caps) -> bool {
    let mut track = track.clone();
    if let Some(structure) = track.make_mut().structure_mut(0)
        && structure.get("stream-format") == Ok("adts")
    {
        structure.remove_field("stream-format");
    }
    track.can_intersect(muxer)
}

/// From raw audio to `codec`, and the silence that the encoder puts first without telling the muxer.
fn encoders(codec: AudioCodec, caps: &gst::Caps) -> Result<(Vec<gst::Element>, Duration), Cause> {
    let channels = field(caps, "channels").unwrap_or(2).clamp(1, 8);
    let mut chain = vec![element("audioconvert", &[])?, element("audioresample", &[])?];
    // Cameras store PCM channels without positions, which encoders refuse. They get the usual ones for their number.
    let unplaced = field::<gst::Bitmask>(caps, "channel-mask").is_none_or(|mask| mask.0 == 0);
    let usual = field::<i32>(caps, "channels").and_then(|count| SURROUND.get(usize::try_from(count - 3).ok()?));
    if let Some(mask) = usual.filter(|_| unplaced && media_type(caps) == "audio/x-raw") {
        chain.insert(0, element("capssetter", &[("caps", &format!("audio/x-raw,channel-mask=(bitmask){mask:#x}"))])?);
    }
    let mut priming = Duration::ZERO;
    match codec {
        AudioCodec::Aac => {
            let rate = field(caps, "rate").filter(|rate| AAC_RATES.contains(rate)).unwrap_or(48_000);
            priming = Duration::from_secs(AAC_PRIMING) / rate as u32;
            chain.push(element("capsfilter", &[("caps", &format!("audio/x-raw,rate={rate}"))])?);
            chain.push(element("avenc_aac", &[("bitrate", &(channels * BITRATE.min(4 * rate)).to_string())])?);
        }
        AudioCodec::Opus => {
            chain.push(element("opusenc", &[("bitrate", &(channels * BITRATE).min(640_000).to_string())])?)
        }
        AudioCodec::Flac => chain.extend([element("flacenc", &[])?, element("flacparse", &[])?]),
        AudioCodec::Pcm => chain.push(element("capsfilter", &[("caps", "audio/x-raw,format=S16LE")])?),
    }
    Ok((chain, priming))
}

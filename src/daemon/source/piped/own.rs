//! A pipeline of the user's own.

use gstreamer as gst;
use gstreamer::prelude::*;

use crate::daemon::config::Input;
use crate::media::Cause;

const DECODER: &str = "evenkeel-decoder";

/// Adds the user's elements and, after their last, a `decodebin`, which it returns.
pub fn build(bin: &gst::Bin, text: &str) -> Result<gst::Element, Cause> {
    // The parser links to it, since only the parser knows which pad is the last, and whether it exists yet.
    let text = format!("{} ! decodebin name={DECODER}", text.trim_end_matches(['!', ' ']));
    let own = gst::parse::bin_from_description_full(&text, false, None, gst::ParseFlags::FATAL_ERRORS);
    let own = own.map_err(|error| Cause(format!("{error}; it must end in video, and have no sink")))?;
    bin.add(&own)?;
    bin.by_name(DECODER).ok_or_else(|| Cause("it has a quote or a bracket that is not closed".into()))
}

/// GStreamer's messages quote URLs and properties, so those that may hold a password are left out.
pub fn discreet(input: &Input, cause: &Cause) -> String {
    let mut message = if let Input::Network(url) = input { url.scrub(&cause.0) } else { cause.0.clone() };
    if let Input::Pipeline(text) = input {
        let properties = text.match_indices('=').map(|(at, _)| (text[..at].trim_end(), text[at + 1..].trim_start()));
        for (before, after) in properties {
            let key = before.rsplit(' ').next().unwrap_or_default();
            let quote = after.chars().next().filter(|first| ['"', '\''].contains(first));
            let value = after[quote.map_or(0, char::len_utf8)..].split(quote.unwrap_or(' ')).next().unwrap_or_default();
            if !value.is_empty() && ["pw", "pass", "token", "secret"].iter().any(|word| key.contains(word)) {
                message = message.replace(value, "…");
            }
        }
    }
    message.split(' ').map(|word| if word.contains("://") { "…" } else { word }).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_left_out_of_messages() {
        let input = Input::Pipeline("rtspsrc user-pw = \"tail wind\" latency=7 ! srtsink passphrase=head-wind".into());
        let cause = Cause("cannot set \"tail wind\", head-wind or 7 for rtsp://a:cross-wind@b/ now".into());
        assert_eq!(discreet(&input, &cause), "cannot set \"…\", … or 7 for … now");
    }
}

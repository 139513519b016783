//! Tells the pilot of faults as they come and go, in status texts.

use std::time::Duration;

use mavlink::dialects::common::{MavMessage, MavSeverity, STATUSTEXT_DATA};

/// For a ground station that has come since, or lost the text.
const REMINDER: Duration = Duration::from_secs(60);
const CHUNK: usize = 50;
/// Ground stations read warnings aloud.
const MAX_BYTES: usize = 3 * CHUNK - 1;

pub struct Reporter {
    name: String,
    /// Each standing fault, and when it was last told.
    told: Vec<(String, Duration)>,
    last_id: u16,
}

impl Reporter {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), told: Vec::new(), last_id: 0 }
    }

    /// The texts that are due, given what is wrong now.
    pub fn update(&mut self, faults: Vec<String>, now: Duration) -> Vec<MavMessage> {
        if faults.is_empty() && !self.told.is_empty() {
            self.told.clear();
            return self.say(MavSeverity::MAV_SEVERITY_NOTICE, "all is well again");
        }
        self.told.retain(|(fault, at)| faults.contains(fault) && now < *at + REMINDER);
        // One at a time, to leave the radio to the vehicle's own messages.
        let Some(fault) = faults.into_iter().find(|fault| self.told.iter().all(|told| told.0 != *fault)) else {
            return Vec::new();
        };
        let texts = self.say(MavSeverity::MAV_SEVERITY_WARNING, &fault);
        self.told.push((fault, now));
        texts
    }

    pub fn say(&mut self, severity: MavSeverity, words: &str) -> Vec<MavMessage> {
        // Ground stations decode each chunk by itself, so no character may span two.
        let plain = |letter: char| if letter.is_ascii() && !letter.is_control() { letter as u8 } else { b'?' };
        let mut bytes: Vec<_> = format!("{}: {words}", self.name).chars().map(plain).take(MAX_BYTES).collect();
        self.last_id = self.last_id % u16::MAX + 1;
        let id = if bytes.len() > CHUNK { self.last_id } else { 0 };
        // Of several chunks, the last is known by its zero.
        bytes.resize((bytes.len() + usize::from(id > 0)).next_multiple_of(CHUNK), 0);
        let chunk =
            |(text, chunk_seq): (&[u8; CHUNK], u8)| STATUSTEXT_DATA { severity, text: (*text).into(), id, chunk_seq };
        bytes.as_chunks().0.iter().zip(0..).map(chunk).map(MavMessage::STATUSTEXT).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(messages: Vec<MavMessage>) -> Vec<String> {
        let text = |message| match message {
            MavMessage::STATUSTEXT(data) => data.text.to_str().unwrap().to_owned(),
            other => panic!("{other:?}"),
        };
        messages.into_iter().map(text).collect()
    }

    #[test]
    fn a_fault_is_told_once_then_every_minute_and_so_is_its_end() {
        let mut reporter = Reporter::new("a");
        let steps: [(u64, &[&str], &str); 7] = [
            (0, &[], ""),
            (1, &["x", "y"], "a: x"),
            (2, &["x", "y"], "a: y"),
            (3, &["x", "y"], ""),
            (61, &["x"], "a: x"),
            (62, &[], "a: all is well again"),
            (63, &[], ""),
        ];
        for (second, faults, told) in steps {
            let faults = faults.iter().map(|&fault| fault.into()).collect();
            assert_eq!(texts(reporter.update(faults, Duration::from_secs(second))).concat(), told);
        }
    }

    #[test]
    fn a_long_text_ends_in_a_short_chunk() {
        for (length, chunks) in [(47, &[50][..]), (48, &[50, 1]), (97, &[50, 50, 0]), (500, &[50, 50, 49])] {
            let said = texts(Reporter::new("a").say(MavSeverity::MAV_SEVERITY_INFO, &"ä".repeat(length)));
            assert_eq!(said.iter().map(String::len).collect::<Vec<_>>(), chunks);
        }
    }
}

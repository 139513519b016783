//! The modes that a camera offers, and the choice among them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::daemon::config::{FORMATS, Fourcc, Fps, Wish};
use crate::daemon::v4l2::{self, MAX_ENTRIES, Node, sys};
use crate::frame::{MAX_SIDE, MIN_SIDE};

/// The most that is chosen unasked.
const USUAL_SIZE: (usize, usize) = (1920, 1080);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mode {
    pub fourcc: [u8; 4],
    pub size: (usize, usize),
    /// `None` if the driver doesn't say.
    pub fps: Option<f64>,
}

/// Whether two rates are the same to a user, as 29.97 and 30 are.
pub fn same_rate(a: f64, b: f64) -> bool {
    (a / b - 1.0).abs() < 0.01
}

/// The formats that a camera offers, whether we can read them or not.
pub fn formats(node: &Node) -> Vec<[u8; 4]> {
    let format = |index| node.enumerate_format(|ask| (ask.index, ask.type_) = (index, node.capture_type())).ok();
    (0..MAX_ENTRIES).map_while(format).map(|format| format.pixelformat.to_le_bytes()).collect()
}

/// Every mode that we can read. A range of sizes or rates is represented by its member nearest to the wish.
pub fn list(node: &Node, wish: Wish) -> Vec<Mode> {
    let mut modes = Vec::new();
    for fourcc in formats(node)
        .into_iter()
        .filter(|fourcc| rank(fourcc).is_some() && wish.format.is_none_or(|format| format.0 == *fourcc))
    {
        for size in sizes(node, fourcc, wish.size.unwrap_or(USUAL_SIZE)) {
            let rates = rates(node, fourcc, size, wish.fps.unwrap_or(Fps::USUAL));
            modes.extend(rates.iter().map(|&fps| Mode { fourcc, size, fps: Some(fps) }));
            modes.extend(rates.is_empty().then_some(Mode { fourcc, size, fps: None }));
        }
    }
    modes.retain(|mode| [mode.size.0, mode.size.1].iter().all(|side| (MIN_SIDE..=MAX_SIDE).contains(side)));
    modes
}

fn sizes(node: &Node, fourcc: [u8; 4], wanted: (usize, usize)) -> Vec<(usize, usize)> {
    let nearest = |wanted: usize, min: u32, max: u32, step: u32| {
        let above_min = (wanted as u32).min(max).saturating_sub(min);
        (min + above_min - above_min % step.max(1)) as usize
    };
    let size = |index| {
        let entry =
            node.enumerate_size(|ask| (ask.index, ask.pixel_format) = (index, u32::from_le_bytes(fourcc))).ok()?;
        // SAFETY: both members of the union are plain integers.
        let (one, range) = unsafe { (entry.__bindgen_anon_1.discrete, entry.__bindgen_anon_1.stepwise) };
        if entry.type_ == sys::v4l2_frmsizetypes_V4L2_FRMSIZE_TYPE_DISCRETE {
            return Some((one.width as usize, one.height as usize));
        }
        let width = nearest(wanted.0, range.min_width, range.max_width, range.step_width);
        Some((width, nearest(wanted.1, range.min_height, range.max_height, range.step_height)))
    };
    let sizes: Vec<_> = (0..MAX_ENTRIES).map_while(size).collect();
    if !sizes.is_empty() {
        return sizes;
    }
    // Capture cards list no sizes: theirs is the signal's.
    node.capture_format().iter().map(|format| (format.pixels.width as usize, format.pixels.height as usize)).collect()
}

fn rates(node: &Node, fourcc: [u8; 4], (width, height): (usize, usize), wanted: f64) -> Vec<f64> {
    let rate = |index| {
        let entry = node.enumerate_interval(|ask| {
            (ask.index, ask.pixel_format) = (index, u32::from_le_bytes(fourcc));
            (ask.width, ask.height) = (width as u32, height as u32);
        });
        let entry = entry.ok()?;
        // SAFETY: both members of the union are plain integers.
        let (one, range) = unsafe { (entry.__bindgen_anon_1.discrete, entry.__bindgen_anon_1.stepwise) };
        if entry.type_ == sys::v4l2_frmivaltypes_V4L2_FRMIVAL_TYPE_DISCRETE {
            return v4l2::rate(one);
        }
        Some(wanted.min(v4l2::rate(range.min)?).max(v4l2::rate(range.max)?))
    };
    (0..MAX_ENTRIES).map_while(rate).collect()
}

fn rank(fourcc: &[u8; 4]) -> Option<usize> {
    FORMATS.iter().position(|(known, ..)| known == fourcc)
}

/// Of the modes that meet the wish: one within 1080p, then the fastest up to 30 fps, then the largest, then the one
/// nearest to 30 fps, then the cheapest to read. Rate comes before size because slow video is hard to track.
pub fn choose(modes: &[Mode], wish: Wish) -> Option<Mode> {
    let meets = |mode: &&Mode| {
        wish.size.is_none_or(|size| size == mode.size) && wish.fps.zip(mode.fps).is_none_or(|(a, b)| same_rate(a, b))
    };
    let merit = |mode: &&Mode| {
        let ((width, height), wanted) = (mode.size, wish.fps.unwrap_or(Fps::USUAL).round() as u64);
        let oversize = width.max(height) > USUAL_SIZE.0 || width.min(height) > USUAL_SIZE.1;
        let (area, fps) = (width * height, mode.fps.map_or(wanted, |fps| fps.round() as u64));
        let excess = if oversize { area } else { 0 };
        (Reverse(excess), fps.min(wanted), area, Reverse(fps.abs_diff(wanted)), Reverse(rank(&mode.fourcc)))
    };
    modes.iter().filter(meets).max_by_key(merit).copied()
}

/// All modes on one line, such as `MJPG: 640x360 at 15, 30 fps; 1280x720 at 10 fps / NV12, YUYV: 640x360 at 5 fps`.
pub fn summary(modes: &[Mode]) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for modes in modes.chunk_by(|a, b| a.fourcc == b.fourcc) {
        groups.entry(sizes_and_rates(modes)).or_default().push(modes[0].fourcc);
    }
    groups
        .into_iter()
        .map(|(sizes, formats)| format!("{}: {sizes}", Fourcc::names(formats)))
        .collect::<Vec<_>>()
        .join(" / ")
}

fn sizes_and_rates(modes: &[Mode]) -> String {
    let mut sizes = BTreeMap::<_, BTreeSet<u64>>::new();
    for mode in modes {
        sizes.entry(mode.size).or_default().extend(mode.fps.map(|fps| (fps * 100.0).round() as u64));
    }
    let entries = sizes.into_iter().map(|((width, height), rates)| {
        let rates: Vec<_> = rates.iter().map(|&hundredths| (hundredths as f64 / 100.0).to_string()).collect();
        let rates = if rates.is_empty() { String::new() } else { format!(" at {} fps", rates.join(", ")) };
        format!("{width}x{height}{rates}")
    });
    entries.collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn mode(fourcc: &[u8; 4], width: usize, height: usize, fps: f64) -> Mode {
        Mode { fourcc: *fourcc, size: (width, height), fps: Some(fps) }
    }

    /// A USB 2 webcam: raw video is fast only when it is small.
    const WEBCAM: [Mode; 7] = [
        mode(b"YUYV", 640, 480, 30.0),
        mode(b"YUYV", 1920, 1080, 5.0),
        mode(b"MJPG", 640, 480, 30.0),
        mode(b"MJPG", 1280, 720, 60.0),
        mode(b"MJPG", 1920, 1080, 60.0),
        mode(b"MJPG", 1920, 1080, 29.97),
        mode(b"MJPG", 3840, 2160, 30.0),
    ];

    #[test]
    fn unasked_it_takes_the_best_mode_up_to_1080p30() {
        assert_eq!(choose(&WEBCAM, Wish::default()), Some(WEBCAM[5]));
        assert_eq!(choose(&WEBCAM[..3], Wish::default()), Some(WEBCAM[0]));
        let large = [mode(b"UYVY", 3840, 2160, 30.0), mode(b"UYVY", 1920, 1200, 30.0)];
        assert_eq!(choose(&large, Wish::default()), Some(large[1]));
    }

    #[test]
    fn a_wish_is_met_or_refused() {
        let choose = |size, fps| choose(&WEBCAM, Wish { size, fps, format: None });
        assert_eq!(choose(Some((3840, 2160)), None), Some(WEBCAM[6]));
        assert_eq!(choose(None, Some(60.0)), Some(WEBCAM[4]));
        assert_eq!(choose(Some((1920, 1080)), Some(30.0)), Some(WEBCAM[5]));
        assert_eq!(choose(Some((1280, 720)), Some(30.0)), None);
        let mjpeg = "MJPG: 640x480 at 30 fps; 1280x720 at 60 fps; 1920x1080 at 29.97, 60 fps";
        assert_eq!(summary(&WEBCAM[..6]), format!("{mjpeg} / YUYV: 640x480 at 30 fps; 1920x1080 at 5 fps"));
    }
}

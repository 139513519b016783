//! Video whose frames carry their numbers, so that a test can tell what was lost and what is late. The numbers are the
//! tests' clock: it slows down with the machine.

use std::os::fd::{AsRawFd, RawFd};
use std::process::ChildStdin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use evenkeel::media::{Ratio, Video, Y4mWriter};
use evenkeel::{Frame, Layout, PixelFormat};
use rand::{Rng, SeedableRng};

use crate::common::daemon::{Daemon, eventually};
use crate::viewer::Viewer;

pub const FPS: u32 = 30;
pub const WIDTH: usize = 256;
pub const HEIGHT: usize = 96;
/// A camera that reads these frames. Its outputs must take the raw picture.
pub const CAMERA: &str = "[[camera]]\ninput = '-'\nbackend = 'cpu'\n";
/// An RTSP output of it.
pub const RTSP: &str = "[[camera.output.rtsp]]\naddress = '0'\npicture = 'raw'\npath = 'stabilized'\n";

/// Noise, which fills any bitrate, above sixteen bars: the number, and a bit that makes the count of ones odd.
fn frame(layout: Layout, number: u32) -> Frame {
    let mut frame = Frame::new(layout);
    frame.bytes_mut().fill(128);
    rand_pcg::Pcg64Mcg::seed_from_u64(number.into()).fill_bytes(frame.plane_mut(0));
    frame.plane_mut(0).iter_mut().for_each(|level| *level = 96 + *level / 4);
    let bits = number | (!number.count_ones() & 1) << 15;
    for row in frame.rows_mut(0).skip(HEIGHT - 32) {
        row.chunks_mut(16).enumerate().for_each(|(bit, bar)| bar.fill(if bits >> bit & 1 == 1 { 220 } else { 30 }));
    }
    frame
}

/// `None` for "no signal".
pub fn number_of(luma: &[u8]) -> Option<u32> {
    let bits: u32 = (0..16).map(|bit| u32::from(luma[(HEIGHT - 8) * WIDTH + 16 * bit + 8] > 128) << bit).sum();
    (bits.count_ones() % 2 == 1).then_some(bits & 0x7fff)
}

/// The number of the last frame that was sent.
#[derive(Clone, Default)]
pub struct Clock(Arc<AtomicU32>);

impl Clock {
    pub fn now(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub fn wait_until(&self, number: u32) {
        while self.now() < number {
            let before = self.now();
            eventually(|| (self.now() > before).then_some(()));
        }
    }

    pub fn pass(&self, frames: u32) {
        self.wait_until(self.now() + frames);
    }
}

/// How far the source may be ahead of a viewer that sets its pace. So many frames fit in the pipe and the daemon.
pub const IN_THE_PIPE: u32 = 4;

/// The last number that each has seen.
type Pacers = Arc<Mutex<Vec<Arc<AtomicU32>>>>;

/// Sends frames to a daemon, which takes them at their rate, until it is dropped.
pub struct Source {
    pub clock: Clock,
    pacers: Pacers,
    done: Arc<AtomicBool>,
    _thread: JoinHandle<Option<()>>,
}

impl Source {
    pub fn feed(daemon: &mut Daemon, clock: Clock) -> Self {
        let (pacers, done) = (Pacers::default(), Arc::<AtomicBool>::default());
        let (pipe, shared) = (daemon.process.stdin.take().unwrap(), (clock.clone(), pacers.clone(), done.clone()));
        Self { clock, pacers, done, _thread: thread::spawn(move || send(pipe, &shared.0, &shared.1, &shared.2)) }
    }

    /// A viewer of [`RTSP`] that has its first picture. The clock waits for it, so a busy machine costs it nothing.
    pub fn viewer(&self, daemon: &Daemon, transport: &str) -> Viewer {
        let viewer = Viewer::of_rtsp(&format!("rtsp://{}/stabilized", daemon.address), transport, &self.clock);
        viewer.wait_for(self.clock.now() + 1);
        self.pacers.lock().unwrap().push(viewer.last.clone());
        viewer
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.done.store(true, Relaxed);
    }
}

fn send(pipe: ChildStdin, clock: &Clock, pacers: &Pacers, done: &AtomicBool) -> Option<()> {
    let layout = Layout::packed(PixelFormat::I420, WIDTH, HEIGHT).unwrap();
    let descriptor = pipe.as_raw_fd();
    let mut writer = Y4mWriter::new(pipe, &Video::new(layout, Ratio::new(FPS as i32, 1).unwrap())).ok()?;
    while !done.load(Relaxed) {
        let is_ahead = || pacers.lock().unwrap().iter().any(|seen| clock.now() >= seen.load(Relaxed) + IN_THE_PIPE);
        // Any longer, and "no signal" would be shown.
        let deadline = Instant::now() + Duration::from_millis(300);
        while is_ahead() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(2));
        }
        // The pipe would hold a second of frames.
        while unread(descriptor) > layout.size() && !done.load(Relaxed) {
            thread::sleep(Duration::from_millis(2));
        }
        writer.write(&frame(layout, clock.now() + 1)).ok()?;
        clock.0.fetch_add(1, Relaxed);
    }
    None
}

fn unread(pipe: RawFd) -> usize {
    let mut bytes = 0_i32;
    // SAFETY: the request writes one integer.
    unsafe { libc::ioctl(pipe, libc::FIONREAD, &mut bytes) };
    bytes as usize
}

/// A daemon with these outputs beside [`RTSP`], and its source.
pub fn start(outputs: &str) -> (Daemon, Source) {
    start_with(outputs, Clock::default())
}

pub fn start_with(outputs: &str, clock: Clock) -> (Daemon, Source) {
    let mut daemon = Daemon::configured(&format!("{CAMERA}{RTSP}{outputs}"));
    let source = Source::feed(&mut daemon, clock);
    (daemon.serving(), source)
}

/// How many frames are missing between the first and the last.
pub fn missing(numbers: &[u32]) -> u64 {
    assert!(numbers.is_sorted(), "{numbers:?}");
    // An encoder that is out of bits leaves a frame looking like the last, so it is the count that tells.
    u64::from(numbers[numbers.len() - 1] + 1 - numbers[0]).saturating_sub(numbers.len() as u64)
}

/// The numbers in raw grey frames.
pub fn numbers_in(luma: &[u8]) -> Vec<u32> {
    luma.chunks_exact(WIDTH * HEIGHT).filter_map(number_of).collect()
}

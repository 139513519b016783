//! Times a frame's way from its source, through `evenkeel run`, x264 and RTSP on loopback, until a client has decoded
//! it: `cargo bench --bench rtsp`. Source, daemon and client share this machine and its clock.
//!
//! The clock starts before a 720p frame is written to the daemon's pipe. The frame is known again by six bands of colour.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use evenkeel::Frame;
use evenkeel::media::{Ratio, Video, Y4mWriter};
use evenkeel::sim::{Options, Simulation, View};
use evenkeel::statistics::percentile;
use gst::prelude::*;
use gstreamer as gst;
use gstreamer_app::{AppSink, AppSinkCallbacks};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const WIDTH: usize = 1280;
const HEIGHT: usize = 720;
const FPS: u32 = 30;
const BANDS: usize = 6;
/// The clip plays there and back in as many frames as the bands can count.
const CYCLE: usize = 1 << BANDS;
const WARM_UP: usize = 60;
const TIMED: usize = 300;

/// When each frame was sent, and how long those took that were decoded.
#[derive(Default)]
struct Times {
    sent: Vec<Instant>,
    latencies: Vec<Duration>,
}

struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn clip() -> Result<Vec<Frame>> {
    let simulation = Simulation::new(Options { width: WIDTH, height: HEIGHT, ..Options::default() })?;
    let there: Vec<_> = (0..=CYCLE / 2).map(|index| simulation.render(View::Shaky, index)).collect();
    let mark = |number: usize| {
        let mut frame = there[number.min(CYCLE - number)].clone();
        for row in frame.rows_mut(1).skip(HEIGHT * 3 / 16).take(HEIGHT / 8) {
            let bands = row.chunks_mut(WIDTH / 2 / BANDS).enumerate();
            bands.for_each(|(bit, band)| band.fill(if number >> bit & 1 == 1 { 200 } else { 56 }));
        }
        frame
    };
    Ok((0..CYCLE).map(mark).collect())
}

/// `None` for "no signal".
fn number_of(i420: &[u8]) -> Option<usize> {
    let row = &i420[WIDTH * HEIGHT + HEIGHT / 4 * WIDTH / 2..];
    let level = |bit: usize| row[(2 * bit + 1) * WIDTH / 4 / BANDS];
    (0..BANDS).map(|bit| (level(bit).abs_diff(128) > 30).then(|| usize::from(level(bit) > 128) << bit)).sum()
}

fn send(pipe: &Path, clip: &[Frame], times: &Mutex<Times>) -> Result<()> {
    // The daemon holds a pipe to the rate in its header. With a higher one, it takes each frame at once, as from a camera.
    let video = Video::new(*clip[0].layout(), Ratio::new(FPS as i32 + 1, 1).context("a rate")?);
    let mut writer = Y4mWriter::new(File::create(pipe)?, &video)?;
    let mut due = Instant::now();
    for frame in clip.iter().cycle().take(WARM_UP + TIMED) {
        due = Instant::now().max(due + Duration::from_secs(1) / FPS);
        thread::sleep(due.saturating_duration_since(Instant::now()));
        times.lock().unwrap().sent.push(Instant::now());
        writer.write(frame)?;
    }
    thread::sleep(Duration::from_millis(300));
    Ok(())
}

fn watch(url: &str, transport: &str, times: Arc<Mutex<Times>>) -> Result<gst::Element> {
    let source = format!("rtspsrc location={url} protocols={transport} latency=0");
    let client =
        gst::parse::launch(&format!("{source} ! rtph264depay ! avdec_h264 max-threads=1 ! appsink name=end sync=0"))?;
    let note = move |sink: &AppSink| {
        let (sample, now) = (sink.pull_sample().map_err(|_| gst::FlowError::Eos)?, Instant::now());
        let number = sample.buffer().and_then(|buffer| number_of(&buffer.map_readable().ok()?));
        let times = &mut *times.lock().unwrap();
        let index = (0..times.sent.len()).rfind(|index| Some(index % CYCLE) == number);
        times.latencies.extend(index.filter(|&index| index >= WARM_UP).map(|index| now - times.sent[index]));
        Ok(gst::FlowSuccess::Ok)
    };
    let sink = client.downcast_ref::<gst::Bin>().and_then(|bin| bin.by_name("end")).and_downcast::<AppSink>();
    sink.context("no sink")?.set_callbacks(AppSinkCallbacks::builder().new_sample(note).build());
    client.set_state(gst::State::Playing)?;
    Ok(client)
}

fn measure(clip: &[Frame], cameras: usize, transport: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let pipes: Vec<_> = (0..cameras).map(|index| folder.path().join(format!("pipe{index}"))).collect();
    Command::new("mkfifo").args(&pipes).status()?;
    let table = |(index, pipe)| format!("[[camera]]\nname = 'c{index}'\ninput = {pipe:?}\noutput.rtsp.address = '0'\n");
    let config = folder.path().join("evenkeel.toml");
    fs::write(&config, pipes.iter().enumerate().map(table).collect::<String>())?;
    let program = std::env::var_os("EVENKEEL").unwrap_or(env!("CARGO_BIN_EXE_evenkeel").into());
    let mut daemon =
        Daemon(Command::new(program).args(["run", "--config"]).arg(config).stderr(Stdio::piped()).spawn()?);
    let mut log = BufReader::new(daemon.0.stderr.take().context("no log")?).lines().map_while(Result::ok);

    let all: Vec<_> = pipes.iter().map(|_| Arc::<Mutex<Times>>::default()).collect();
    thread::scope(|scope| {
        let senders: Vec<_> =
            pipes.iter().zip(&all).map(|(pipe, times)| scope.spawn(|| send(pipe, clip, times))).collect();
        let urls = log.by_ref().filter_map(|line| Some(line.split_once("serving ")?.1.split(' ').next()?.to_owned()));
        let clients = all
            .iter()
            .zip(urls)
            .map(|(times, url)| watch(&url, transport, times.clone()))
            .collect::<Result<Vec<_>>>()?;
        senders.into_iter().try_for_each(|sender| sender.join().expect("a sender panicked"))?;
        clients.iter().try_for_each(|client| anyhow::Ok(client.set_state(gst::State::Null).map(drop)?))
    })?;
    kill(Pid::from_raw(daemon.0.id() as i32), Signal::SIGTERM)?;
    let stabilizer =
        log.find_map(|line| line.split_once("stabilizer.p50_us=")?.1.split(' ').next()?.parse::<f64>().ok());

    let latencies: Vec<_> = all.iter().flat_map(|times| times.lock().unwrap().latencies.clone()).collect();
    anyhow::ensure!(!latencies.is_empty(), "no frame arrived");
    let [p50, p99, max] =
        [50.0, 99.0, 100.0].map(|percent| 1e3 * percentile(latencies.iter().map(Duration::as_secs_f64), percent));
    let (share, stabilizer) = (100 * latencies.len() / (cameras * TIMED), stabilizer.unwrap_or(f64::NAN) / 1e3);
    println!("| {cameras} | {transport} | {p50:.1} | {p99:.1} | {max:.1} | {stabilizer:.1} | {share}% |");
    Ok(())
}

fn main() -> Result<()> {
    gst::init()?;
    let clip = clip()?;
    println!("{}; times in ms\n", evenkeel::machine::processor());
    println!(
        "| Cameras | Transport | p50 | p99 | Maximum | Stabilizer, p50 | Frames shown |\n|---|---|---|---|---|---|---|"
    );
    [(1, "udp"), (1, "tcp"), (2, "udp"), (4, "udp")]
        .into_iter()
        .try_for_each(|(cameras, transport)| measure(&clip, cameras, transport))
}

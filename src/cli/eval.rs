//! `evenkeel eval`: figures for any stabilizer's output.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use evenkeel::Frame;
use evenkeel::eval::{Evaluator, Plot, Report, WIDTH};
use evenkeel::media::{Destination, Reader};
use serde_json::Value;

use super::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The shaky video, or - for Y4M on standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// What any stabilizer made of it, frame for frame, or - for Y4M on standard input
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Print one JSON object, not a table
    #[arg(long)]
    json: bool,
    /// Draw the camera path before and after, as PNG or SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Also measure the error against the same scene without shake, such as the simulator's stable.y4m
    #[arg(long, value_name = "STABLE")]
    truth: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let paths: Vec<&Path> = [&args.input, &args.output].into_iter().chain(&args.truth).map(PathBuf::as_path).collect();
    let piped = paths.iter().filter(|&&path| path == Path::new("-")).count();
    ensure!(piped <= 1, "only one of the videos can come from standard input");
    let plot = args.plot.as_deref().map(|path| PlotFile::new(path, &paths)).transpose()?;
    let mut videos = paths.into_iter().map(Video::open).collect::<anyhow::Result<Vec<_>>>()?;
    let report = evaluate(&mut videos)?;
    if let Some(PlotFile { path, encode }) = plot {
        Destination::for_bytes(path, &args.input)?.write_all(&encode(&Plot::new(&report)))?;
    }
    let figures = rounded(serde_json::to_value(&report)?);
    let text = if args.json { figures.to_string() } else { table(&figures) };
    writeln!(io::stdout(), "{text}").context("cannot write standard output")
}

struct PlotFile<'a> {
    path: &'a Path,
    encode: fn(&Plot) -> Vec<u8>,
}

impl<'a> PlotFile<'a> {
    /// Fails now, not after the measuring, if the file cannot be written or is one of the videos.
    fn new(path: &'a Path, videos: &[&Path]) -> anyhow::Result<Self> {
        let encode = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Plot::png,
            Some("svg") => Plot::svg,
            _ => bail!("cannot write {path:?}: a plot's name must end in .png or .svg"),
        };
        videos.iter().try_for_each(|video| Destination::for_bytes(path, video).map(drop))?;
        Ok(Self { path, encode })
    }
}

/// A video and its current frame.
struct Video {
    reader: Reader,
    frame: Frame,
    frames: u64,
    ended: bool,
}

impl Video {
    fn open(path: &Path) -> anyhow::Result<Self> {
        let reader = Reader::open(path)?;
        Ok(Self { frame: Frame::new(reader.video().layout), reader, frames: 0, ended: false })
    }

    fn advance(&mut self) -> anyhow::Result<()> {
        self.ended = self.ended || !self.reader.read(&mut self.frame)?;
        self.frames += u64::from(!self.ended);
        Ok(())
    }
}

/// `videos` are the input, the output and perhaps the stable video.
fn evaluate(videos: &mut [Video]) -> anyhow::Result<Report> {
    let input = videos[0].reader.video();
    let mut evaluator = Evaluator::new(input.layout, *videos[1].frame.layout(), input.rate.to_f64())?;
    if let Some(stable) = videos.get(2) {
        evaluator = evaluator.with_truth(*stable.frame.layout())?;
    }
    let bar = terminal::progress_bar(input.frames);
    // Once one video ends, the others are only counted.
    while videos.iter().any(|video| !video.ended) {
        videos.iter_mut().try_for_each(Video::advance)?;
        if videos.iter().all(|video| !video.ended) {
            evaluator.push(&videos[0].frame, &videos[1].frame)?;
            videos.get(2).map(|stable| evaluator.push_truth(&stable.frame)).transpose()?;
            bar.inc(1);
        }
    }
    for (video, name) in videos[1..].iter().zip(["output", "stable video"]) {
        let (wanted, got) = (videos[0].frames, video.frames);
        ensure!(got == wanted, "the videos differ in length: the input has {wanted} frames, and the {name} has {got}");
    }
    Ok(evaluator.finish()?)
}

/// To four decimals, which is finer than anything here is measured.
fn rounded(value: Value) -> Value {
    match value {
        Value::Object(members) => members.into_iter().map(|(key, value)| (key, rounded(value))).collect(),
        _ if value.is_f64() => value.as_f64().map(|number| (number * 1e4).round() / 1e4).into(),
        _ => value,
    }
}

/// The table's rows, in groups: each figure's key, and what it means.
const ROWS: [&[(&str, &str)]; 3] = [
    &[
        ("jitter", "typical acceleration, px/frame²"),
        ("jolt", "the same in the worst frames"),
        ("wobble", "the same in the worst parts of the picture"),
        ("sway", "camera path above 0.75 Hz, px"),
        ("flow", "typical speed, px/frame"),
        ("stability", "share of the path in its lowest frequencies"),
        ("tracked", "share of frames that could be tracked"),
    ],
    &[
        ("crop", "share of the width that is shown"),
        ("cropping_ratio", "share of the area that is shown"),
        ("pumping", "standard deviation of the crop"),
        ("distortion", "smaller stretch over larger; 1 is best"),
        ("bend", "departure from one homography, px"),
        ("shift", "size of the correction, px"),
        ("outside", "share of the output that is outside the input"),
        ("mismatch", "error against the aligned input, grey levels"),
        ("sharpness", "fine detail against the aligned input"),
        ("unmatched", "share of sampled frames that could not be aligned"),
    ],
    &[("truth_error", "distance from the stable video, px"), ("truth_psnr", "luma against the stable video, dB")],
];

fn table(figures: &Value) -> String {
    let mut table = format!("{:14}{:>9}{:>9}{:>9}\n", "", "input", "output", "left");
    for group in ROWS.iter().filter(|group| figures.get(group[0].0).is_some()) {
        for (key, meaning) in *group {
            let cells = [&figures["input"][key], &figures[key], &figures[format!("{key}_left")]];
            let [input, output, left] = cells.map(|cell| cell.as_f64().map_or(String::new(), |x| format!("{x:.3}")));
            table += &format!("{key:14}{input:>9}{output:>9}{left:>9}   {meaning}\n");
        }
        table.push('\n');
    }
    let frames = &figures["frames"];
    table
        + &format!(
            "{frames} frames, measured at {WIDTH} px wide. \"left\" is output over input, allowing for the zoom."
        )
}

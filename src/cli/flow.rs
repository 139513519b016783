//! `evenkeel flow`: dense optical flow between two pictures.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use evenkeel::flow::{self, Errors, Estimate, Field, Picture};
use evenkeel::media::Destination;
use image::{DynamicImage, ImageBuffer, ImageFormat};

use super::signals;

/// The longest input: twice what the most pixels take at 16 bits with alpha, uncompressed.
const MAX_BYTES: u64 = 16 * flow::MAX_PIXELS as u64;

#[derive(clap::Args)]
pub struct Args {
    /// The first picture, PNG or JPEG, of up to 16.7 million pixels
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The second picture, of the same size
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Where each pixel of A is in B, as a Middlebury .flo file, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Draw the flow as a PNG: hue is direction, and saturation is length
    #[arg(long, visible_alias = "color", value_name = "FILE")]
    colour: Option<PathBuf>,
    /// Write the confidence as a 16-bit grey PNG: white is sure
    #[arg(long, value_name = "FILE")]
    confidence: Option<PathBuf>,
    /// Print the mean errors against this flow: a .flo file, or a 16-bit PNG in KITTI's encoding
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    check_outputs(&args)?;
    let (before, after) = (read(&args.before, Picture::decode)?, read(&args.after, Picture::decode)?);
    let truth = args.truth.as_deref().map(|path| read(path, |file| truth_for(&before, file))).transpose()?;
    let Estimate { field, confidence } = flow::estimate(&before, &after)?;
    let errors = truth.map(|truth| field.errors(&truth)).transpose()?;

    let write = |path: &Path, bytes: &[u8]| {
        let destination = || Ok(Destination::for_bytes(path, &args.before)?);
        anyhow::Ok(signals::guard(destination, Destination::temporary_path)?.write_all(bytes)?)
    };
    write(&args.output, &field.to_flo())?;
    if let Some(path) = &args.colour {
        write(path, &png(field.colours().into())?)?;
    }
    if let Some(path) = &args.confidence {
        let [width, height] = field.size().map(|side| side as u32);
        let samples = confidence.iter().map(|share| (share * 65535.0).round() as u16).collect();
        let picture = ImageBuffer::from_vec(width, height, samples).context("the confidence has the wrong size")?;
        write(path, &png(DynamicImage::ImageLuma16(picture))?)?;
    }
    if let Some(Errors { angular_degrees, end_point_px, pixels }) = errors {
        let line = format!("angular error {angular_degrees:.2} degrees, end-point error {end_point_px:.3} px");
        writeln!(io::stdout(), "{line}, over {pixels} pixels").context("cannot write standard output")?;
    }
    Ok(())
}

/// Fails now, not after the work, if an output cannot be written, or is an input or another output.
fn check_outputs(args: &Args) -> anyhow::Result<()> {
    let pictures = || args.colour.iter().chain(&args.confidence);
    let is = |path: &Path, extension| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
    // `evenkeel flow *.png` on three pictures must not destroy the third.
    let output = &args.output;
    ensure!(ImageFormat::from_path(output).is_err(), "cannot write {output:?}: OUT is a .flo file, not a picture");
    let to_stdout = ["-", "/dev/stdout"].iter().any(|name| output == Path::new(name));
    ensure!(!to_stdout || args.truth.is_none(), "the flow and its errors cannot both go to standard output");
    for path in pictures() {
        ensure!(is(path, "png"), "cannot write {path:?}: its name must end in .png");
    }
    let mut taken = Vec::new();
    for path in pictures().chain([output]) {
        for input in [&args.before, &args.after].into_iter().chain(&args.truth) {
            Destination::for_bytes(path, input)?;
        }
        let target = Destination::for_bytes(path, &args.before)?.target();
        ensure!(target.is_none() || !taken.contains(&target), "cannot write {path:?}: it is another output too");
        taken.push(target);
    }
    Ok(())
}

fn truth_for(picture: &Picture, file: &[u8]) -> flow::Result<Field> {
    let truth = Field::decode(file)?;
    flow::same_size(truth.size(), picture.size())?;
    Ok(truth)
}

fn read<T>(path: &Path, decode: impl FnOnce(&[u8]) -> flow::Result<T>) -> anyhow::Result<T> {
    let content = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is longer than {} MiB", MAX_BYTES >> 20);
        // A decoder's message already holds its causes.
        decode(&bytes).map_err(|error| anyhow!("{error}"))
    };
    content().with_context(|| format!("cannot read {path:?}"))
}

fn png(picture: DynamicImage) -> anyhow::Result<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, ImageFormat::Png)?;
    Ok(file.into_inner())
}

//! The stabilizer inside a capture loop that is not evenkeel's. The loop keeps its own buffers, clock and thread.
//!
//! Here the camera is raw NV12 on standard input:
//!
//! ```sh
//! ffmpeg -i /dev/video0 -s 1280x720 -r 30 -pix_fmt nv12 -f rawvideo - |
//!     cargo run --release --example capture_loop 1280 720 30 |
//!     ffplay -f rawvideo -pixel_format nv12 -video_size 1280x720 -framerate 30 -
//! ```

use std::io::{self, BufRead, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use evenkeel::{Frame, Geometry, Layout, PixelFormat, Settings, Stabilizer};

pub fn steady(mut camera: impl BufRead, mut screen: impl Write, layout: Layout, fps: f64) -> Result<()> {
    // With `live`, video starts at once and TensorRT takes over when its engines are built.
    let mut stabilizer = Stabilizer::new(layout, &Settings { live: true, ..Settings::default() })?;
    let (mut buffer, mut steady) = (vec![0; layout.size()], Frame::new(layout));
    let mut sequence = 0;
    while !camera.fill_buf()?.is_empty() {
        camera.read_exact(&mut buffer).context("the last frame is short")?;
        // Use the driver's timestamp where there is one, and `Layout::with_strides` where its rows are padded.
        let time = Duration::try_from_secs_f64(sequence as f64 / fps)?;

        // The frame borrows the buffer. Without look-ahead, each push gives that same frame back, steadied.
        if stabilizer.push(&Frame::from_bytes(layout, &buffer, time)?, &mut steady)? {
            screen.write_all(steady.bytes())?;
            let geometry = Geometry::new(sequence, &steady, &stabilizer);
            let [x, y] = geometry.to_sensor(geometry.output.map(|side| (side as f64 - 1.0) / 2.0));
            eprintln!("frame {sequence}: the middle of the picture is sensor pixel ({x:.1}, {y:.1})");
        }
        sequence += 1;
    }
    Ok(screen.flush()?)
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [width, height, fps] = &arguments[..] else { bail!("usage: capture_loop WIDTH HEIGHT FPS <IN >OUT") };
    let layout = Layout::packed(PixelFormat::Nv12, width.parse()?, height.parse()?)?;
    steady(io::stdin().lock(), io::stdout().lock(), layout, fps.parse()?)
}

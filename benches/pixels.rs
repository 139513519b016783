//! Times the CPU shrink and warp: `cargo bench --bench pixels`.

use std::time::{Duration, Instant};

use evenkeel::backend::Pixels;
use evenkeel::backend::cpu::CpuPixels;
use evenkeel::mesh::{OutputPoint, SensorPoint, Warp};
use evenkeel::models::{WORKING_HEIGHT, WORKING_WIDTH};
use evenkeel::{Frame, Layout, PixelFormat};
use nix::time::ClockId;

const RUNS: usize = 31;

/// The CPU time of all of this process's threads.
fn cpu_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().expect("every Linux has this clock").into()
}

/// The mean CPU time and the median wall time of `work`, in milliseconds.
fn time(mut work: impl FnMut() -> evenkeel::Result<()>) -> evenkeel::Result<String> {
    work()?;
    let (mut walls, start) = ([Duration::ZERO; RUNS], cpu_time());
    for wall in &mut walls {
        let start = Instant::now();
        work()?;
        *wall = start.elapsed();
    }
    let cpu = (cpu_time() - start) / RUNS as u32;
    walls.sort();
    Ok(format!("{:6.2} /{:6.2}", cpu.as_secs_f64() * 1e3, walls[RUNS / 2].as_secs_f64() * 1e3))
}

fn rolled(layout: &Layout, crop: f64, degrees: f64) -> Warp {
    let aspect = layout.width() as f64 / layout.height() as f64;
    let (sin, cos) = degrees.to_radians().sin_cos();
    Warp::from_fn(|OutputPoint(point)| {
        let [x, y] = point.map(|x| (x - 0.5) * crop);
        SensorPoint([0.5 + cos * x - sin * y / aspect, 0.5 + sin * x * aspect + cos * y])
    })
}

fn main() -> evenkeel::Result<()> {
    use PixelFormat::{I420, Nv12};
    println!("ms a frame: CPU time of all {} threads / wall time", rayon::current_num_threads());
    println!("{:16}{:>16}{:>16}{:>16}", "", "shrink", "warp 0.9, 2°", "warp 0.7, 12°");
    let cases = [(I420, 384, 216), (I420, 640, 360), (I420, 1920, 1080), (Nv12, 1920, 1080), (I420, 1080, 1920)];
    for (format, width, height) in cases.into_iter().chain([(Nv12, 3840, 2160)]) {
        let layout = Layout::packed(format, width, height)?;
        let (mut frame, mut output) = (Frame::new(layout), Frame::new(layout));
        frame.bytes_mut().iter_mut().enumerate().for_each(|(i, byte)| *byte = (i % 251) as u8);
        let (mut pixels, mut working) = (CpuPixels::new(layout), vec![0.0; WORKING_WIDTH * WORKING_HEIGHT]);
        print!("{:16}{:>16}", layout.to_string(), time(|| pixels.shrink(0, &frame.view(), &mut working))?);
        for warp in [rolled(&layout, 0.9, 2.0), rolled(&layout, 0.7, 12.0)] {
            print!("{:>16}", time(|| pixels.warp(0, &frame.view(), &warp, &mut output.view_mut()))?);
        }
        println!();
    }
    Ok(())
}

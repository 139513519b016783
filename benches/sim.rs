//! The simulator's speed at 384×216 on two threads.

use std::hint::black_box;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use evenkeel::sim::{Options, Path, Scene, Simulation, View};
use nix::time::ClockId;

const THREADS: usize = 2;
const FLOOR_FPS: f64 = 30.0;

/// The processor time of all threads, which a busy machine does not inflate as it does the wall clock's.
fn processor_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().expect("every Linux has this clock").into()
}

/// Frames a second, and processor milliseconds a frame, over two frames of every path.
fn measure<T>(options: &Options, work: impl Fn(&Simulation, usize) -> T) -> anyhow::Result<[f64; 2]> {
    let (mut wall, mut processor, mut frames) = (0.0, 0.0, 0.0);
    for (seed, &path) in (0..).zip(Path::value_variants()) {
        let simulation = Simulation::new(Options { seed, path: Some(path), ..options.clone() })?;
        // The first frame makes the textures, once for the whole process.
        black_box(work(&simulation, 1));
        let start = (Instant::now(), processor_time());
        black_box([work(&simulation, 50), work(&simulation, 100)]);
        wall += start.0.elapsed().as_secs_f64();
        processor += (processor_time() - start.1).as_secs_f64();
        frames += 2.0;
    }
    Ok([frames / wall, 1000.0 * processor / frames])
}

fn main() -> anyhow::Result<()> {
    rayon::ThreadPoolBuilder::new().num_threads(THREADS).build_global()?;
    println!("            frames a second          processor ms a frame");
    println!("scene        plain     hard    plain     hard     flow  background");
    let mut slowest = f64::MAX;
    for &scene in Scene::value_variants() {
        let plain = Options { width: 384, height: 216, scene: Some(scene), ..Options::default() };
        let camera = Options { distortion: 0.2, rolling_shutter: 0.8, blur: 0.5, noise: 2.0, ..plain.clone() };
        let hard = Options { six_dof: true, exposure: 0.5, overlay: true, propeller: true, ..camera };
        let render = |simulation: &Simulation, index| simulation.render(View::Shaky, index);
        let ([plain_fps, plain_ms], [hard_fps, hard_ms]) = (measure(&plain, render)?, measure(&hard, render)?);
        let [_, flow] = measure(&hard, |simulation, index| simulation.flow(View::Shaky, index))?;
        let [_, background] = measure(&hard, |simulation, index| simulation.background(View::Shaky, index))?;
        let name = format!("{scene:?}").to_lowercase();
        println!("{name:9}{plain_fps:9.0}{hard_fps:9.0}{plain_ms:9.1}{hard_ms:9.1}{flow:9.1}{background:12.2}");
        slowest = slowest.min(plain_fps).min(hard_fps);
    }
    println!("The slowest case renders {slowest:.0} frames a second; the floor, on two idle cores, is {FLOOR_FPS}.");
    Ok(())
}

//! A contact sheet: every scene, from the air and from the ground, and some of the hard conditions.

use image::{RgbImage, imageops};

use super::{Light, Options, Path, Scene, Simulation, View, Weather};
use crate::{Frame, Result};

const TILE: [usize; 2] = [384, 216];
const COLUMNS: usize = 4;
const GAP: usize = 4;

/// One row for each scene that can be tracked, and a last row for the sky and the camera's conditions.
pub fn contact_sheet(base: &Options) -> Result<RgbImage> {
    let tile = |index: usize, scene, (path, light, weather)| Options {
        seed: base.seed.wrapping_add(index as u64),
        width: TILE[0],
        height: TILE[1],
        scene: Some(scene),
        path: Some(path),
        light: Some(light),
        weather: Some(weather),
        photos: base.photos.clone(),
        ..Options::default()
    };
    let columns = [
        (Path::Cruise, Light::Noon, Weather::Cloudy),
        (Path::Walk, Light::Morning, Weather::Clear),
        (Path::BankedTurn, Light::Sunset, Weather::Cloudy),
        (Path::NadirSurvey, Light::Noon, Weather::Clear),
    ];
    let scenes = [Scene::Terrain, Scene::Streets, Scene::Forest, Scene::Coast, Scene::Indoors];
    let mut tiles: Vec<_> = (0..20).map(|i| tile(i, scenes[i / COLUMNS], columns[i % COLUMNS])).collect();
    // Straight down, a warehouse is only floor.
    tiles[19].path = Some(Path::Orbit);
    let wide = Options { fov: Some(100.0), distortion: 0.25, ..tile(20, Scene::Sky, columns[0]) };
    tiles.extend([
        Options { overlay: true, propeller: true, ..wide },
        Options { thermal: true, noise: 2.0, ..tile(21, Scene::Streets, columns[1]) },
        Options { subject: 0.25, ..tile(22, Scene::Forest, (Path::Rover, Light::Noon, Weather::Snow)) },
        Options { blur: 0.8, noise: 4.0, ..tile(23, Scene::Streets, (Path::Rover, Light::Night, Weather::Rain)) },
    ]);

    let corner = |i: usize| [i % COLUMNS * (TILE[0] + GAP), i / COLUMNS * (TILE[1] + GAP)];
    let [right, bottom] = corner(tiles.len() - 1);
    let mut sheet = RgbImage::from_pixel((right + TILE[0]) as u32, (bottom + TILE[1]) as u32, [255; 3].into());
    for (index, options) in tiles.into_iter().enumerate() {
        let [x, y] = corner(index);
        imageops::replace(&mut sheet, &to_rgb(&Simulation::new(options)?.render(View::Stable, 0)), x as i64, y as i64);
    }
    Ok(sheet)
}

/// From the renderer's own I420: BT.709 in the limited range.
fn to_rgb(frame: &Frame) -> RgbImage {
    let (width, height) = (frame.layout().width(), frame.layout().height());
    RgbImage::from_fn(width as u32, height as u32, |x, y| {
        let (x, y) = (x as usize, y as usize);
        let luma = (f32::from(frame.plane(0)[y * width + x]) - 16.0) / 219.0;
        let [u, v] =
            [1, 2].map(|plane| (f32::from(frame.plane(plane)[y / 2 * width.div_ceil(2) + x / 2]) - 128.0) / 224.0);
        [luma + 1.5748 * v, luma - 0.1873 * u - 0.4681 * v, luma + 1.8556 * u].map(|x| (255.0 * x + 0.5) as u8).into()
    })
}

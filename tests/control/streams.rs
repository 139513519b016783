//! The preview, and the live geometry.

use std::fs::File;

use evenkeel::media::{Ratio, Video, Y4mWriter};
use evenkeel::{Frame, Layout, PixelFormat};
use image::GrayImage;
use tempfile::{TempDir, tempdir};

use crate::common::daemon::eventually;
use crate::common::succeed;
use crate::station::{CAMERA, Station, curl};

/// Where the lamp is on the sensor.
const LAMP: [f64; 2] = [200.3, 110.6];

fn lamp() -> TempDir {
    let (folder, layout) = (tempdir().unwrap(), Layout::packed(PixelFormat::Grey, 320, 180).unwrap());
    let mut frame = Frame::new(layout);
    for (pixel, level) in frame.bytes_mut().iter_mut().enumerate() {
        let distance = ((pixel % 320) as f64 - LAMP[0]).hypot((pixel / 320) as f64 - LAMP[1]);
        *level = (16.0 + 210.0 * (-distance * distance / 200.0).exp()).round() as u8;
    }
    let video = Video::new(layout, Ratio::new(15, 1).unwrap());
    let mut writer = Y4mWriter::new(File::create(folder.path().join("in.y4m")).unwrap(), &video).unwrap();
    (0..30).for_each(|_| writer.write(&frame).unwrap());
    folder
}

fn preview(station: &Station) -> GrayImage {
    let url = station.url(&format!("{CAMERA}/preview.jpg"));
    eventually(|| image::load_from_memory(&succeed(&mut curl(&url)).stdout).ok()).into_luma8()
}

/// The centre of the light in the preview's right half, below the label.
fn centre_of_light(picture: &GrayImage) -> [f64; 2] {
    let half = picture.width() / 2;
    let lit = picture.enumerate_pixels().filter(|&(x, y, _)| x >= half && y >= 24);
    let sums = lit.fold([0.0; 3], |sums, (x, y, level)| {
        let weight = f64::from(level.0[0].saturating_sub(40));
        [sums[0] + weight * f64::from(x - half), sums[1] + weight * f64::from(y), sums[2] + weight]
    });
    [sums[0] / sums[2], sums[1] / sums[2]]
}

#[test]
fn the_geometry_leads_back_to_the_sensor_of_a_turned_camera() {
    for degrees in [0, 90, 180, 270] {
        let flags = format!("--http 0 --backend cpu --input in.y4m --rotate {degrees} --crop 0.8");
        let station = Station::in_folder(lamp(), &flags);
        let (seen, geometry) = (centre_of_light(&preview(&station)), station.geometry().next().unwrap());
        assert_eq!(geometry.sensor, [320, 180]);
        let [x, y] = geometry.to_sensor(seen);
        assert!((x - LAMP[0]).hypot(y - LAMP[1]) < 0.1, "{degrees}: {x} {y}");
    }
}

#[test]
fn lines_are_numbered_like_the_input_s_frames_whatever_the_look_ahead() {
    let station = Station::playing("--lookahead 15");
    let mut last = None;
    for geometry in station.geometry().take(20) {
        let captured = station.get(CAMERA)["frames"]["captured"].as_u64().unwrap();
        assert!(geometry.sequence + 15 < captured, "{} of {captured}", geometry.sequence);
        assert!(last.is_none_or(|(sequence, time)| sequence < geometry.sequence && time < geometry.time));
        last = Some((geometry.sequence, geometry.time));
    }
}

#[test]
fn pictures_are_made_only_when_they_are_asked_for() {
    let station = Station::playing("");
    station.let_pass(20);
    assert_eq!(station.metric("previews_total"), 0.0);
    assert_eq!(preview(&station).dimensions(), (2 * 192, 108));
    station.let_pass(20);
    let made = station.metric("previews_total");
    station.let_pass(20);
    assert!(made >= 1.0 && station.metric("previews_total") == made);
}

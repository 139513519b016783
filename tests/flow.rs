//! Dense flow against the simulator's truth, and `evenkeel flow` as a user runs it.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{evenkeel, fail, succeed};
use evenkeel::flow::{self, Estimate, Field, Picture};
use evenkeel::sim::{Options, Scene, Simulation, View};
use image::{DynamicImage, GrayImage, ImageBuffer, Luma, Rgb, imageops};
use proptest::prelude::*;
use tempfile::TempDir;

/// The step into this frame is past the start that all routes share.
const FRAME: usize = 60;

fn rendered(simulation: &Simulation, index: usize) -> GrayImage {
    let Options { width, height, .. } = *simulation.options();
    GrayImage::from_vec(width as u32, height as u32, simulation.render(View::Shaky, index).plane(0).to_vec()).unwrap()
}

fn estimate(before: &GrayImage, after: &GrayImage) -> Estimate {
    let picture = |image: &GrayImage| Picture::grey([image.width() as usize, image.height() as usize], image).unwrap();
    flow::estimate(&picture(before), &picture(after)).unwrap()
}

/// Two windows onto one picture of the ground, in which everything moves by `shift`.
fn shifted([width, height]: [u32; 2], shift: [u32; 2]) -> ([GrayImage; 2], Field) {
    let [columns, rows] = [width + shift[0], height + shift[1]].map(|side| side.next_multiple_of(128) as usize);
    let (scene, path) = (Some(Scene::Forest), Some(evenkeel::sim::Path::NadirSurvey));
    let options = Options { width: columns, height: rows, scene, path, ..Options::new(1) };
    let ground = rendered(&Simulation::new(options).unwrap(), 0);
    let pair = [shift, [0, 0]].map(|[x, y]| imageops::crop_imm(&ground, x, y, width, height).to_image());
    let vectors = vec![shift.map(|part| part as f32); (width * height) as usize];
    (pair, Field::new([width as usize, height as usize], vectors).unwrap())
}

fn mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len();
    values.sum::<f32>() / count as f32
}

#[test]
fn flow_is_accurate_and_confidence_finds_its_errors() {
    let scenes = [Scene::Terrain, Scene::Streets, Scene::Forest, Scene::Indoors];
    let mut all = Vec::new();
    for (seed, scene) in (7001..).zip(scenes) {
        let plain = Options { width: 256, height: 160, scene: Some(scene), ..Options::new(seed) };
        let options = Options { subject: 0.15, six_dof: true, noise: 1.0, exposure: 0.3, ..plain };
        let simulation = Simulation::new(options).unwrap();
        let found = estimate(&rendered(&simulation, FRAME - 1), &rendered(&simulation, FRAME));
        let truth = Field::new([256, 160], simulation.flow(View::Shaky, FRAME).vectors).unwrap();
        let errors = found.field.errors(&truth).unwrap();

        let vectors = found.field.vectors().iter().zip(truth.vectors());
        let mut pixels: Vec<_> = found.confidence.iter().zip(vectors).collect();
        pixels.sort_by(|a, b| a.0.total_cmp(b.0));
        let fifths = pixels.chunks(pixels.len() / 5);
        let fifths: Vec<_> =
            fifths.map(|part| mean(part.iter().map(|(_, (a, b))| (a[0] - b[0]).hypot(a[1] - b[1])))).collect();
        all.push(errors);
        assert!(fifths[0] > 3.0 * fifths[4], "{scene:?}: from least to most confident, the errors are {fifths:?}");
    }
    assert!(mean(all.iter().map(|errors| errors.angular_degrees as f32)) < 3.0, "{all:?}");
    assert!(mean(all.iter().map(|errors| errors.end_point_px as f32)) < 0.2, "{all:?}");
}

#[test]
fn motion_of_an_eighth_of_an_odd_picture_is_found() {
    let ([before, after], truth) = shifted([201, 157], [25, 14]);
    let errors = estimate(&before, &after).field.errors(&truth).unwrap();
    assert!(errors.end_point_px < 0.1, "{errors:?}");
}

#[test]
fn tiles_leave_no_seam() {
    let ([before, after], _) = shifted([801, 256], [40, 0]);
    let field = estimate(&before, &after).field;
    for column in 340..460 {
        let error = mean(field.vectors()[column..].iter().step_by(801).map(|[u, v]| (u - 40.0).hypot(*v)));
        assert!(error < 0.1, "{error} px in column {column}");
    }
}

#[test]
fn a_still_picture_has_no_flow_and_a_blank_or_unrelated_one_no_confidence() {
    let ([picture, _], still) = shifted([96, 64], [0, 0]);
    let confidence = |before, after| mean(estimate(before, after).confidence.into_iter());
    assert!(estimate(&picture, &picture).field.errors(&still).unwrap().end_point_px < 1e-3);
    assert!(confidence(&picture, &picture) > 0.9);
    let (blank, unrelated) = (GrayImage::from_pixel(96, 64, Luma([90])), imageops::rotate180(&picture));
    for (before, after) in [(&blank, &blank), (&picture, &blank), (&blank, &picture), (&picture, &unrelated)] {
        let confidence = confidence(before, after);
        assert!(confidence < 0.15, "{confidence}");
    }
}

proptest! {
    #![proptest_config(common::seeded(12))]

    #[test]
    fn any_size_and_content_give_finite_flow(
        width in prop_oneof![1..4u32, 1..70u32],
        height in prop_oneof![1..4u32, 1..70u32],
        pattern in prop::collection::vec(any::<u8>(), 1..200),
    ) {
        let sample = |index: u32| Luma([pattern[index as usize % pattern.len()]]);
        let [before, after] = [3, 5].map(|stride| GrayImage::from_fn(width, height, |x, y| sample(x * stride + y * 17)));
        let found = estimate(&before, &after);
        prop_assert_eq!(found.field.size(), [width as usize, height as usize]);
        prop_assert!(found.field.vectors().as_flattened().iter().all(|component| component.is_finite()));
        prop_assert!(found.confidence.iter().all(|share| (0.0..=1.0).contains(share)));
    }
}

/// A folder with a.png and b.png, and their flow.
fn folder() -> (TempDir, [GrayImage; 2], Field) {
    let (dir, (pair, truth)) = (TempDir::new().unwrap(), shifted([64, 48], [3, 1]));
    pair.iter().zip(["a.png", "b.png"]).for_each(|(picture, name)| picture.save(dir.path().join(name)).unwrap());
    (dir, pair, truth)
}

fn command(dir: &Path, arguments: &str) -> Command {
    let mut command = evenkeel();
    command.current_dir(dir).arg("flow").args(arguments.split(' '));
    command
}

#[test]
fn the_command_writes_flow_colours_and_confidence_and_scores_them() {
    let (dir, _, truth) = folder();
    let dir = dir.path();
    fs::write(dir.join("truth.flo"), truth.to_flo()).unwrap();
    let output = succeed(&mut command(dir, "a.png b.png out.flo --colour c.png --confidence k.png --truth truth.flo"));
    let file = fs::read(dir.join("out.flo")).unwrap();
    let errors = Field::decode(&file).unwrap().errors(&truth).unwrap();
    assert!(errors.end_point_px < 0.05, "{errors:?}");
    let (angle, distance) = (errors.angular_degrees, errors.end_point_px);
    let line = format!("angular error {angle:.2} degrees, end-point error {distance:.3} px, over 3072 pixels\n");
    assert_eq!(String::from_utf8_lossy(&output.stdout), line);
    let [red, green, blue] = image::open(dir.join("c.png")).unwrap().into_rgb8()[(32, 24)].0;
    assert!(red == 255 && (40..70).contains(&green) && blue < 20, "{red} {green} {blue}");
    assert!(image::open(dir.join("k.png")).unwrap().as_luma16().unwrap()[(32, 24)].0[0] > 50_000);
    assert_eq!(succeed(&mut command(dir, "a.png b.png -")).stdout, file);

    let kitti = ImageBuffer::from_fn(64, 48, |x, _| Rgb([32768 + 3 * 64, 32768 + 64, u16::from(x < 10)]));
    kitti.save(dir.join("truth.png")).unwrap();
    let text = String::from_utf8(succeed(&mut command(dir, "a.png b.png out.flo --truth truth.png")).stdout).unwrap();
    assert!(text.contains("end-point error 0.0") && text.contains("over 480 pixels"), "{text}");
}

#[test]
fn every_kind_of_picture_gives_the_same_flow() {
    let (dir, pair, truth) = folder();
    type Convert = fn(DynamicImage) -> DynamicImage;
    let thermal: Convert = |picture| {
        let mut counts = picture.into_luma16();
        counts.iter_mut().for_each(|count| *count = 7000 + *count / 257);
        counts.into()
    };
    let kinds: [(&str, Convert); 6] = [
        ("rgb.png", |picture| picture.into_rgb8().into()),
        ("rgba16.png", |picture| picture.into_rgba16().into()),
        ("alpha.png", |picture| picture.into_luma_alpha8().into()),
        ("thermal.png", thermal),
        ("grey.jpg", |picture| picture),
        ("rgb.jpg", |picture| picture.into_rgb8().into()),
    ];
    for (name, convert) in kinds {
        for (index, picture) in pair.iter().enumerate() {
            convert(picture.clone().into()).save(dir.path().join(format!("{index}{name}"))).unwrap();
        }
        let file = succeed(&mut command(dir.path(), &format!("0{name} 1{name} -"))).stdout;
        let errors = Field::decode(&file).unwrap().errors(&truth).unwrap();
        assert!(errors.end_point_px < if name.ends_with("jpg") { 0.2 } else { 0.05 }, "{name}: {errors:?}");
    }
}

#[test]
fn bad_files_get_one_line_and_nothing_is_lost_or_left() {
    let (dir, [picture, _], _) = folder();
    let dir = dir.path();
    imageops::rotate90(&picture).save(dir.join("tall.png")).unwrap();
    picture.save(dir.join("whole.jpg")).unwrap();
    let (png, mut jpeg) = (fs::read(dir.join("a.png")).unwrap(), fs::read(dir.join("whole.jpg")).unwrap());
    fs::write(dir.join("cut.png"), &png[..png.len() / 2]).unwrap();
    fs::write(dir.join("cut.jpg"), &jpeg[..jpeg.len() - 100]).unwrap();
    let frame_header = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    jpeg[frame_header + 5..][..4].copy_from_slice(&[0x20, 0, 0x20, 0]);
    fs::write(dir.join("huge.jpg"), jpeg).unwrap();
    fs::write(dir.join("old.flo"), Field::new([1, 1], vec![[0.0; 2]]).unwrap().to_flo()).unwrap();
    fs::hard_link(dir.join("b.png"), dir.join("link.flo")).unwrap();
    let files = || {
        let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect::<std::collections::BTreeMap<_, _>>()
    };
    let before = files();
    for (arguments, cause) in [
        ("a.png tall.png old.flo", "the sizes differ: 64x48 and 48x64"),
        ("a.png none.png old.flo", "cannot read \"none.png\": No such file"),
        ("old.flo b.png out.flo", "not a PNG or JPEG"),
        (". b.png out.flo", "directory"),
        ("cut.png b.png out.flo", "cannot read \"cut.png\""),
        ("cut.jpg b.png out.flo", "cut short"),
        ("huge.jpg b.png out.flo", "8192x8192"),
        ("a.png b.png tall.png", "not a picture"),
        ("a.png b.png link.flo", "same file as the input"),
        ("a.png b.png none/out.flo", "cannot write \"none/out.flo\""),
        ("a.png b.png /dev/full", "No space left"),
        ("a.png b.png out.flo --colour b.png", "same file as the input"),
        ("a.png b.png out.flo --colour c.jpg", "must end in .png"),
        ("a.png b.png out.flo --confidence none/k.png", "cannot write"),
        ("a.png b.png out.flo --colour c.png --confidence ./c.png", "another output"),
        ("a.png b.png old.flo --truth old.flo", "same file as the input"),
        ("a.png b.png out.flo --truth old.flo", "the sizes differ"),
        ("a.png b.png out.flo --truth a.png", "neither a whole .flo file"),
        ("a.png b.png - --truth old.flo", "standard output"),
    ] {
        fail(&mut command(dir, arguments), cause);
        assert!(files() == before, "{arguments} changed the folder");
    }
}

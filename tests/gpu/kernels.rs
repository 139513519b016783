//! The kernels: compiled by the real NVRTC, and run on the host through the stand-in driver.

use evenkeel::backend::cache::Cache;
use evenkeel::backend::cpu::CpuPixels;
use evenkeel::backend::gpu::nvrtc::{Nvrtc, SOURCE};
use evenkeel::backend::gpu::{Gpu, GpuPixels};
use evenkeel::backend::{Pixels, check};
use evenkeel::mesh::{OutputPoint, SensorPoint, Warp};
use evenkeel::models::{WORKING_HEIGHT, WORKING_WIDTH};
use evenkeel::{Frame, Layout, PixelFormat};
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::rig::{Machine, fault, on};

fn all_compilers() -> Machine {
    Machine::with(&["nvrtc-11", "nvrtc-12", "nvrtc-13"])
}

fn holds(image: &[u8], text: &str) -> bool {
    image.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn every_kernel_compiles_for_xavier_orin_hopper_and_thor() {
    on(all_compilers, || {
        for (cuda, architectures) in [(11, [72, 87, 90]), (12, [72, 87, 90]), (13, [87, 90, 110])] {
            for architecture in architectures {
                let nvrtc = Nvrtc::find(cuda, architecture).unwrap();
                assert_eq!(nvrtc.version.0, cuda);
                let image = nvrtc.compile(SOURCE, architecture).unwrap();
                // The ELF header's flags name the architecture, in a byte that moved with CUDA 13.
                assert!(image.starts_with(b"\x7fELF") && image[48..50].contains(&(architecture as u8)));
                for kernel in ["shrink", "warp_planar", "warp_interleaved"] {
                    assert!(holds(&image, &format!(".text.{kernel}\0")), "{kernel} for sm_{architecture}");
                }
            }
        }
    });
}

#[test]
fn the_compiler_is_chosen_to_fit_driver_and_gpu() {
    on(all_compilers, || {
        // CUDA 13 has dropped Xavier.
        assert_eq!(Nvrtc::find(13, 72).unwrap().version.0, 12);
        let ptx = Nvrtc::find(11, 120).unwrap().compile(SOURCE, 120).unwrap();
        assert!(holds(&ptx, ".target sm_90") && ptx.ends_with(&[0]));
        assert!(Nvrtc::find(13, 20).err().unwrap().to_string().contains("no NVRTC for CUDA 13 and sm_20"));
        let error = Nvrtc::find(12, 87).unwrap().compile("int a = missing;\nint b = too;", 87).unwrap_err().to_string();
        assert!(error.contains("\"missing\" is undefined") && !error.contains('\n'), "{error}");
    });
}

#[test]
fn kernels_match_the_cpu_in_every_format_and_at_the_limits_of_size() {
    on(Machine::stand_in, || {
        let gpu = Gpu::open(&Cache::from_environment()).unwrap();
        let small = [(16, 16), (17, 19), (32, 18), (131, 67), (67, 131)];
        let layouts = PixelFormat::ALL.into_iter().flat_map(|format| small.map(|size| (format, size)));
        // At 1080 rows, some pixels' centres lie exactly on the edge of a cell.
        let large = [(8192, 16), (17, 8191), (1920, 1080)].map(|size| (PixelFormat::Nv12, size));
        for (index, (format, (width, height))) in layouts.chain(large).enumerate() {
            fault(["", "guard-the-start"][index % 2]);
            let layout = Layout::packed(format, width, height).unwrap();
            for difference in check::kernels(&gpu, layout).unwrap() {
                assert!(difference.passes(), "{layout}: {difference}");
            }
        }
    });
}

fn with_padding(layout: Layout, random: &mut Pcg64Mcg) -> Frame {
    let (mut offsets, mut strides, mut end) = (vec![], vec![], 0);
    for plane in layout.planes() {
        let (offset, stride) = (end + random.random_range(0..9), plane.row_bytes() + random.random_range(0..40));
        end = offset + stride * plane.height;
        offsets.push(offset);
        strides.push(stride);
    }
    let mut frame = Frame::new(layout.with_strides(&offsets, &strides).unwrap());
    random.fill_bytes(frame.bytes_mut());
    frame
}

#[test]
fn kernels_match_the_cpu_for_random_sizes_strides_and_meshes() {
    on(Machine::stand_in, || {
        let gpu = Gpu::open(&Cache::from_environment()).unwrap();
        let mut random = Pcg64Mcg::seed_from_u64(5);
        let (mut unequal, mut all) = (0, 0);
        for format in PixelFormat::ALL.repeat(6) {
            let layout = Layout::packed(format, random.random_range(16..200), random.random_range(16..200)).unwrap();
            let (input, mut got) = (with_padding(layout, &mut random), with_padding(layout, &mut random));
            let mut wanted = got.clone();
            let (zoom, roll) = (random.random_range(0.7..1.1), random.random_range(-0.2..0.2));
            let warp = Warp::from_fn(|OutputPoint([x, y])| {
                let turned = [x - 0.5 + roll * (y - 0.5), y - 0.5 - roll * (x - 0.5)];
                SensorPoint(turned.map(|v| 0.5 + zoom * v + random.random_range(-0.002..0.002)))
            });
            let run = |pixels: &mut dyn Pixels, output: &mut Frame| {
                let mut working = vec![0.0; WORKING_WIDTH * WORKING_HEIGHT];
                pixels.shrink(0, &input.view(), &mut working).unwrap();
                pixels.warp(0, &input.view(), &warp, &mut output.view_mut()).unwrap();
                working
            };
            let on_gpu = run(&mut GpuPixels::new(&gpu, layout, 1).unwrap(), &mut got);
            let on_cpu = run(&mut CpuPixels::new(layout), &mut wanted);
            assert!(on_gpu.iter().zip(&on_cpu).all(|(a, b)| (a - b).abs() < 1e-3), "{layout}");
            // The padding is compared too: it must keep the bytes that it had.
            assert!(got.bytes().iter().zip(wanted.bytes()).all(|(a, b)| a.abs_diff(*b) <= 1), "{layout}");
            unequal += got.bytes().iter().zip(wanted.bytes()).filter(|(a, b)| a != b).count();
            all += layout.size();
        }
        // Rounding the wrong way would also stay within one level.
        assert!(unequal * 50 < all, "{unequal} of {all}");
    });
}

#[test]
fn the_identity_changes_nothing_and_no_mesh_reads_outside_the_frame() {
    on(Machine::stand_in, || {
        let gpu = Gpu::open(&Cache::from_environment()).unwrap();
        // Rows of a whole pitch, so that the last one ends where the buffer does.
        let layout = Layout::packed(PixelFormat::Nv12, 64, 36).unwrap();
        let (mut input, mut output) = (Frame::new(layout), Frame::new(layout));
        Pcg64Mcg::seed_from_u64(6).fill_bytes(input.bytes_mut());
        for guard in ["", "guard-the-start"] {
            fault(guard);
            let mut pixels = GpuPixels::new(&gpu, layout, 1).unwrap();
            pixels.shrink(0, &input.view(), &mut vec![0.0; WORKING_WIDTH * WORKING_HEIGHT]).unwrap();
            for scale in [f64::NAN, f64::INFINITY, 1e30, -1e9, 0.0, 3.0, 1.0] {
                pixels.warp(0, &input.view(), &Warp::crop(scale), &mut output.view_mut()).unwrap();
            }
            assert_eq!(output.bytes(), input.bytes());
            assert!(pixels.warp(1, &input.view(), &Warp::crop(1.0), &mut output.view_mut()).is_err());
        }
    });
}

//! `evenkeel stabilize` on Y4M: what it keeps, what it refuses, and that it harms no file.

mod common;

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use common::{evenkeel, fail, read_frames, shaky_frame, succeed, write_shaky_y4m};
use evenkeel::media::{Ratio, Reader, Video, Y4mWriter};
use evenkeel::{Frame, Layout, PixelFormat};
use nix::sys::signal::Signal;
use proptest::prelude::*;
use tempfile::TempDir;

const OLD: &[u8] = b"an older file";

fn layout() -> Layout {
    Layout::packed(PixelFormat::I420, 128, 72).unwrap()
}

/// A folder that holds a clip, `in.y4m`.
struct Folder(TempDir);

impl Folder {
    fn new(frames: u64) -> Self {
        let folder = Self(TempDir::new().unwrap());
        write_shaky_y4m(&folder.path("in.y4m"), layout(), frames);
        folder
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    fn stabilize(&self, input: impl AsRef<OsStr>, output: impl AsRef<OsStr>) -> Command {
        let mut command = evenkeel();
        command.current_dir(&self.0).args(["stabilize", "--backend", "cpu"]).arg(input).arg(output);
        command
    }

    /// A shell line, in which `$0` is the binary.
    fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.current_dir(&self.0).args(["-c", line]).arg(evenkeel().get_program());
        command
    }
}

#[test]
fn later_frames_cannot_change_earlier_output() {
    let folder = Folder::new(48);
    write_shaky_y4m(&folder.path("half.y4m"), layout(), 24);
    succeed(&mut folder.stabilize("in.y4m", "whole-out.y4m"));
    succeed(&mut folder.stabilize("half.y4m", "half-out.y4m"));
    let (whole, half) = (folder.read("whole-out.y4m"), folder.read("half-out.y4m"));
    assert_eq!((whole.len(), half.len()), (folder.read("in.y4m").len(), folder.read("half.y4m").len()));
    assert!(whole.starts_with(&half));
    assert!(half != folder.read("half.y4m"));
}

#[test]
fn look_ahead_loses_no_frame() {
    for (frames, lookahead) in [(9, "3"), (2, "15")] {
        let folder = Folder::new(frames);
        succeed(folder.stabilize("in.y4m", "out.y4m").args(["--lookahead", lookahead]));
        assert_eq!(read_frames(&folder.path("out.y4m")).len() as u64, frames);
    }
}

#[test]
fn header_parameters_are_kept() {
    let folder = Folder::new(0);
    for (parameters, samples) in [
        ("W33 H17 F30000:1001 Ip A4:3 C420mpeg2 XYSCSS=420MPEG2 XCOLORRANGE=FULL", 33 * 17 + 2 * 17 * 9),
        ("W32 H48 F25:1 Ip A0:0 C420paldv", 32 * 48 * 3 / 2),
        ("W32 H16 F9:1 Ip A1:1 C422 XCOLORRANGE=LIMITED XCAMERA=nose", 32 * 16 * 2),
        ("W32 H16 F120:1 Ip A1:1 C444", 32 * 16 * 3),
        ("W32 H16 F50:1 Ip A1:1 Cmono", 32 * 16),
    ] {
        let clip = [format!("YUV4MPEG2 {parameters}\nFRAME\n").into_bytes(), vec![90; samples]].concat();
        fs::write(folder.path("in.y4m"), &clip).unwrap();
        succeed(&mut folder.stabilize("in.y4m", "out.y4m"));
        assert!(folder.read("out.y4m") == clip, "{parameters}");
    }
}

#[test]
fn deep_and_interlaced_video_is_converted_with_a_warning() {
    let folder = Folder::new(0);
    let rows = [[402_u16; 16], [1023; 16]].repeat(8).concat();
    let header = b"YUV4MPEG2 W16 H16 F25:1 It A1:1 Cmono10 XYSCSS=MONO10\nFRAME Itii\n";
    fs::write(folder.path("in.y4m"), [&header[..], bytemuck::cast_slice(&rows)].concat()).unwrap();
    let log = String::from_utf8(succeed(&mut folder.stabilize("in.y4m", "out.y4m")).stderr).unwrap();
    assert!(log.contains("warning: the video has 10 bits") && log.contains("warning: the video is interlaced"));
    assert_eq!(folder.read("out.y4m"), [&b"YUV4MPEG2 W16 H16 F25:1 Ip A1:1 Cmono\nFRAME\n"[..], &[101; 256]].concat());
}

#[test]
fn pipes_and_devices_get_the_same_bytes_as_a_file() {
    let folder = Folder::new(4);
    succeed(&mut folder.stabilize("in.y4m", "file.y4m"));
    let expected = folder.read("file.y4m");
    assert!(succeed(&mut folder.shell("cat in.y4m | \"$0\" stabilize --backend cpu - -")).stdout == expected);
    assert!(succeed(&mut folder.stabilize("in.y4m", "/dev/stdout")).stdout == expected);
    succeed(folder.stabilize("in.y4m", "/dev/stdout").stdout(File::create(folder.path("redirected")).unwrap()));
    assert!(folder.read("redirected") == expected);

    succeed(
        &mut folder.shell("mkfifo fifo.y4m; cat fifo.y4m >copy & \"$0\" stabilize --backend cpu in.y4m fifo.y4m; wait"),
    );
    assert!(folder.read("copy") == expected);
    assert!(folder.path("fifo.y4m").metadata().unwrap().file_type().is_fifo());
    succeed(&mut folder.stabilize("in.y4m", "/dev/null"));
}

#[test]
fn any_name_will_do() {
    let folder = Folder::new(1);
    let (input, output) = (OsStr::from_bytes(b"a \"b\" ! \xff\n.dat"), OsStr::from_bytes(b"it's \xfe.Y4M"));
    fs::rename(folder.path("in.y4m"), folder.path(input)).unwrap();
    succeed(&mut folder.stabilize(input, output));
    assert_eq!(read_frames(&folder.path(output)).len(), 1);
    fail(&mut folder.stabilize("two\nlines", "out.y4m"), r#""two\nlines": No such file"#);
}

#[test]
fn bad_inputs_get_one_line_and_harm_nothing() {
    let folder = Folder::new(3);
    let clip = folder.read("in.y4m");
    fs::write(folder.path("out.y4m"), OLD).unwrap();
    let cases: [(&[u8], &str); 14] = [
        (b"", "it is empty"),
        (b"Dear diary, today I flew my drone into a tree. It was windy.\n", "it is not a"),
        (b"YUV4", "truncated"),
        (&clip[..20], "truncated in its Y4M header"),
        (&clip[..clip.len() - 1], "truncated in frame 3"),
        (&clip[..clip.len() - layout().size() - 2], "truncated in frame 3"),
        (&[&clip[..], b"JUNK\n"].concat(), "frame 4 does not begin with FRAME"),
        (b"YUV4MPEG2 W128 H72 F30:1\n", "it has no frames"),
        (b"YUV4MPEG2 W4000000000 H4000000000 F30:1\nFRAME\n", "the frame size is 4000000000x4000000000"),
        (b"YUV4MPEG2 W0 H72 F30:1\n", "the frame size is 0x72"),
        (b"YUV4MPEG2 W-5 H72 F30:1\n", "frame width as \"-5\""),
        (b"YUV4MPEG2 W128 F30:1\n", "no frame height"),
        (b"YUV4MPEG2 W128 H72 F30:0\n", "frame rate as \"30:0\""),
        (b"YUV4MPEG2 W128 H72 C411\n", "sampling \"411\""),
    ];
    for (bytes, cause) in cases {
        fs::write(folder.path("in.y4m"), bytes).unwrap();
        assert!(fail(&mut folder.stabilize("in.y4m", "out.y4m"), cause).contains("cannot read \"in.y4m\""));
        assert_eq!(folder.read("in.y4m"), bytes);
    }
    fail(&mut folder.stabilize("missing.y4m", "out.y4m"), "No such file");
    fail(&mut folder.stabilize(".", "out.y4m"), "Is a directory");
    fail(&mut folder.stabilize("-", "out.y4m"), "standard input: it is empty");
    assert_eq!(folder.read("out.y4m"), OLD);
    assert_eq!(folder.names(), ["in.y4m", "out.y4m"]);
}

#[test]
fn bad_flags_get_one_line() {
    let folder = Folder::new(1);
    for (flags, cause) in [
        ("--crop 0.5", "crop is 0.5, but must be from 0.7 to 0.98"),
        ("--crop -1", "crop is -1"),
        ("--crop nan", "crop is NaN"),
        ("--crop wide", "invalid value 'wide' for '--crop"),
        ("--crop", "a value is required for '--crop"),
        ("--lookahead 16", "lookahead is 16, but must be from 0 to 15"),
        ("--lookahead -1", "invalid value '-1' for '--lookahead"),
        ("--backend vulkan", "possible values: auto, tensorrt, cuda, cpu"),
        ("--corp 0.9", "a similar argument exists: '--crop'"),
        ("--models nowhere", "nowhere"),
    ] {
        fail(evenkeel().current_dir(&folder.0).args(["stabilize", "in.y4m", "out.y4m"]).args(flags.split(' ')), cause);
    }
    fail(evenkeel().args(["stabilize", "in.y4m"]), "not provided: <OUT>");
    fail(evenkeel().arg("stabilise"), "'stabilize'");
    assert_eq!(folder.names(), ["in.y4m"]);
}

#[test]
fn unwritable_outputs_get_one_line() {
    let folder = Folder::new(3);
    fail(&mut folder.stabilize("in.y4m", "nowhere/out.y4m"), "cannot write \"nowhere/out.y4m\": No such file");
    fail(&mut folder.stabilize("in.y4m", "in.y4m/out.y4m"), "Not a directory");
    fail(&mut folder.stabilize("in.y4m", "."), "it is a directory");
    fail(&mut folder.stabilize("in.y4m", "out.txt"), "extension must name a format: y4m, mp4");
    fail(&mut folder.stabilize("in.y4m", "/dev/full"), "No space left");
    fs::write(folder.path("out.y4m"), OLD).unwrap();
    fail(&mut folder.shell("ulimit -f 20; exec \"$0\" stabilize --backend cpu in.y4m out.y4m"), "File too large");
    assert_eq!(folder.read("out.y4m"), OLD);
    assert_eq!(folder.names(), ["in.y4m", "out.y4m"]);
}

#[test]
fn the_input_is_never_the_output() {
    let folder = Folder::new(1);
    let clip = folder.read("in.y4m");
    symlink("in.y4m", folder.path("soft.y4m")).unwrap();
    fs::hard_link(folder.path("in.y4m"), folder.path("hard.y4m")).unwrap();
    for names in ["in.y4m ./in.y4m", "in.y4m soft.y4m", "soft.y4m hard.y4m", "- in.y4m <in.y4m", "in.y4m - >>in.y4m"] {
        fail(&mut folder.shell(&format!("\"$0\" stabilize {names}")), "the same file as the input");
    }
    assert!(folder.read("in.y4m") == clip);
}

#[test]
fn the_output_gets_the_permissions_and_the_place_that_a_plain_write_would() {
    let folder = Folder::new(1);
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    succeed(&mut folder.shell("umask 027; \"$0\" stabilize --backend cpu in.y4m new.y4m"));
    assert_eq!(mode("new.y4m"), 0o640);

    fs::write(folder.path("private.y4m"), OLD).unwrap();
    fs::set_permissions(folder.path("private.y4m"), Permissions::from_mode(0o600)).unwrap();
    symlink("private.y4m", folder.path("link.y4m")).unwrap();
    succeed(&mut folder.stabilize("in.y4m", "link.y4m"));
    assert_eq!(mode("private.y4m"), 0o600);
    assert!(folder.path("link.y4m").is_symlink() && folder.read("private.y4m") == folder.read("new.y4m"));
}

/// Starts on an input pipe that stays open, and returns once frames are being read.
fn start_on_open_pipe(folder: &Folder, mut command: Command) -> Child {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.as_ref().unwrap().write_all(&folder.read("in.y4m")).unwrap();
    let started = |name: &String| name.ends_with(".part") && !folder.read(name).is_empty();
    while command.get_args().last().unwrap() != "-" && !folder.names().iter().any(started) {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    child
}

#[test]
fn a_signal_leaves_nothing_behind() {
    let folder = Folder::new(2);
    fs::write(folder.path("out.y4m"), OLD).unwrap();
    let mut child = start_on_open_pipe(&folder, folder.stabilize("-", "out.y4m"));
    let _open = child.stdin.take();
    succeed(&mut folder.shell(&format!("kill -TERM {}", child.id())));
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
    assert_eq!(folder.read("out.y4m"), OLD);
    assert_eq!(folder.names(), ["in.y4m", "out.y4m"]);
}

#[test]
fn a_closed_pipe_ends_the_run_although_the_input_stays_open() {
    let folder = Folder::new(1);
    let mut child = start_on_open_pipe(&folder, folder.stabilize("-", "-"));
    let mut input = child.stdin.take().unwrap();
    // Without look-ahead, a frame comes out before the next goes in.
    child.stdout.take().unwrap().read_exact(&mut folder.read("in.y4m")).unwrap();
    // A process that another test is starting may hold the pipe for a moment, so one frame may not be enough.
    while child.try_wait().unwrap().is_none() {
        let _ = input.write_all(&[b"FRAME\n", shaky_frame(layout(), 1).bytes()].concat());
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("error: cannot write standard output: Broken pipe"));
}

#[test]
fn the_progress_bar_shows_only_on_a_terminal() {
    let folder = Folder::new(5);
    let log = succeed(&mut folder.stabilize("in.y4m", "out.y4m")).stderr;
    assert!(!String::from_utf8_lossy(&log).contains("frames"));
    let on_terminal = "script -qec \"'$0' stabilize --backend cpu in.y4m out.y4m\" /dev/null";
    let screen = succeed(folder.shell(on_terminal).env("TERM", "xterm").env_remove("NO_COLOR")).stdout;
    assert!(String::from_utf8_lossy(&screen).contains("5/5 frames"), "{}", String::from_utf8_lossy(&screen));
}

proptest! {
    #![proptest_config(common::seeded(64))]

    #[test]
    fn y4m_reads_back_whole_or_says_that_it_is_cut(
        format in 0..4_usize, width in 16..40_usize, height in 16..40_usize, cut in any::<prop::sample::Index>(),
    ) {
        let layout = Layout::packed(PixelFormat::ALL[format], width, height).unwrap();
        let video = Video::new(layout, Ratio::new(30, 1).unwrap());
        // Written from padded rows and read into them, since the packed way is what every other test takes.
        let offsets: Vec<_> = (0..layout.planes().len()).map(|plane| plane * 4096).collect();
        let mut padded = Frame::new(layout.with_strides(&offsets, &vec![64; offsets.len()]).unwrap());
        let mut writer = Y4mWriter::new(Vec::new(), &video).unwrap();
        for index in 0..3 {
            padded.copy_from(&shaky_frame(layout, index)).unwrap();
            writer.write(&padded).unwrap();
        }
        let bytes = writer.finish().unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &bytes).unwrap();
        let mut reader = Reader::open(&file).unwrap();
        prop_assert_eq!(reader.video(), &Video { frames: Some(3), chroma_site: reader.video().chroma_site, ..video });
        for index in 0..3 {
            prop_assert!(reader.read(&mut padded).unwrap());
            let expected = shaky_frame(layout, index);
            prop_assert_eq!(padded.time, expected.time);
            prop_assert!((0..offsets.len()).all(|plane| padded.rows(plane).eq(expected.rows(plane))));
        }
        prop_assert!(!reader.read(&mut padded).unwrap());

        let lost = 1 + cut.index(bytes.len() - 1);
        prop_assume!(lost % (layout.size() + 6) != 0);
        fs::write(&file, &bytes[..bytes.len() - lost]).unwrap();
        let error = Reader::open(&file).and_then(|mut reader| (0..4).try_for_each(|_| reader.read(&mut padded).map(drop)));
        prop_assert!(error.unwrap_err().to_string().contains("truncated"));
    }
}

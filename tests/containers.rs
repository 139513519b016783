//! `evenkeel stabilize` on containers and codecs. FFmpeg makes the inputs and judges the outputs.

#![cfg(feature = "gstreamer")]

mod common;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use common::{evenkeel, fail, ffmpeg, read_frames, succeed};
use evenkeel::media::Reader;
use tempfile::TempDir;

const FRAMES: usize = 12;
/// A still picture, darker to the left and darker still at the top, so that any turn or change of levels shows.
const PICTURE: &str = "-f lavfi -i color=s=96x64:r=20:d=0.6,format=yuv420p,geq=lum=30+X+1.5*Y:cb=100:cr=150";
/// Silence, then from 0.25 s a tone.
const SOUND: &str = r"-f lavfi -i aevalsrc=gte(t\,0.25)*0.5*cos(6000*t):s=48000:d=0.6";

struct Studio(TempDir);

impl Studio {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn ffmpeg(&self, arguments: &str) -> Vec<u8> {
        succeed(ffmpeg().current_dir(&self.0).args(arguments.split_whitespace())).stdout
    }

    fn command(&self, input: impl AsRef<OsStr>, output: impl AsRef<OsStr>) -> Command {
        let mut command = evenkeel();
        command.current_dir(&self.0).args(["stabilize", "--backend", "cpu", "--crop", "0.98"]).arg(input).arg(output);
        command
    }

    /// Returns the warnings.
    #[track_caller]
    fn stabilize(&self, input: &str, output: &str) -> String {
        let log = String::from_utf8(succeed(&mut self.command(input, output)).stderr).unwrap();
        assert!(!log.contains("GStreamer-") && !log.contains("GLib-"), "{log}");
        log.lines().filter(|line| line.starts_with("warning: ")).collect::<Vec<_>>().join("\n")
    }

    /// A line for each stream, frame or packet that has any of `entries`.
    fn probe(&self, name: &str, streams: &str, entries: &str) -> Vec<String> {
        let mut command = Command::new("ffprobe");
        command.current_dir(&self.0).args(["-v", "error", "-of", "csv=p=0", "-show_data_hash", "md5"]);
        let output = succeed(command.args(["-select_streams", streams, "-show_entries", entries, name])).stdout;
        let lines = String::from_utf8(output).unwrap();
        lines.lines().map(|line| line.trim_matches(',').to_owned()).filter(|line| !line.is_empty()).collect()
    }

    fn times(&self, name: &str, stream: &str) -> Vec<f64> {
        let lines = self.probe(name, stream, "frame=best_effort_timestamp_time");
        lines.iter().map(|line| line.split(',').next().unwrap().parse().unwrap_or(f64::NAN)).collect()
    }

    /// Seconds from the first frame to the tone.
    fn tone(&self, name: &str, track: usize) -> f64 {
        let bytes = self.ffmpeg(&format!("-i {name} -map 0:a:{track} -ac 1 -ar 48000 -f s8 -"));
        let onset = bytes.iter().position(|&sample| (sample as i8).unsigned_abs() > 24).expect("the tone is there");
        self.times(name, &format!("a:{track}"))[0] + onset as f64 / 48000.0 - self.times(name, "v:0")[0]
    }

    fn audio_packets(&self, name: &str, track: usize) -> Vec<String> {
        let lines = self.probe(name, &format!("a:{track}"), "packet=data_hash");
        lines.iter().filter_map(|line| Some(line.split_once("MD5:")?.1[..32].to_owned())).collect()
    }

    /// Checks that two videos have as many frames, and look alike when a player turns them and applies their tags.
    #[track_caller]
    fn assert_alike(&self, input: &str, output: &str) {
        let shown =
            |name| self.ffmpeg(&format!("-i {name} -an -vsync passthrough -s 6x6 -pix_fmt rgb24 -f rawvideo -"));
        let (before, after) = (shown(input), shown(output));
        assert_eq!((before.len() / 108, after.len() / 108), (FRAMES, FRAMES), "frames of {input} and {output}");
        let worst = before.iter().zip(&after).map(|(a, b)| a.abs_diff(*b)).max().unwrap();
        assert!(worst <= 6, "{output} is {worst} levels from {input}");
    }
}

#[test]
fn every_format_is_written_with_all_frames_and_its_sound_in_step() {
    let studio = Studio::new();
    studio.ffmpeg(&format!("{PICTURE} {SOUND} in.mp4"));
    for (output, codecs, slack) in [
        ("out.MP4", "h264 aac", 0.002),
        ("out.mov", "h264 aac", 0.002),
        ("out.mkv", "h264 aac", 0.002),
        ("out.webm", "vp9 opus", 0.008),
        ("out.ts", "h264 aac", 0.002),
        ("out.m2ts", "h264 aac", 0.002),
        ("out.flv", "h264 aac", 0.002),
        ("out.avi", "h264 aac", 0.051),
    ] {
        let warnings = studio.stabilize("in.mp4", output);
        assert_eq!(warnings.contains("re-encoded as Opus"), output == "out.webm", "{warnings}");
        assert_eq!(
            ["v:0", "a:0"].map(|stream| studio.probe(output, stream, "stream=codec_name").remove(0)).join(" "),
            codecs
        );
        studio.assert_alike("in.mp4", output);
        let tone = studio.tone(output, 0);
        assert!((tone - 0.25).abs() < slack, "{output} has the tone at {tone}");
    }
    assert!(studio.stabilize("in.mp4", "out.y4m").contains("the audio is left out"));
    studio.assert_alike("in.mp4", "out.y4m");
}

#[test]
fn every_format_is_read_with_all_frames_and_its_sound_in_step() {
    let studio = Studio::new();
    for (input, options) in [
        ("in.mkv", "-c:a flac"),
        ("in.webm", "-c:v libvpx"),
        ("in.ts", "-c:v libx264 -c:a aac"),
        ("mpeg2.ts", "-c:v mpeg2video -q:v 2"),
        ("in.mpg", "-c:v mpeg2video -q:v 2 -vf setpts=N/25/TB -r 25"),
        ("in.flv", "-c:v libx264 -c:a aac"),
        ("in.ogv", "-q:v 10 -g 1"),
        ("in.avi", "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p -c:a pcm_s16le"),
        ("rgb.mov", "-c:v png -c:a pcm_s24le -ar 96000"),
        ("fragments.mp4", "-movflags frag_keyframe+empty_moov -g 4"),
        ("no-edits.mp4", "-use_editlist 0"),
    ] {
        studio.ffmpeg(&format!("{PICTURE} {SOUND} {options} {input}"));
        studio.stabilize(input, "out.mp4");
        studio.assert_alike(input, "out.mp4");
        let rate = Reader::open(studio.0.path().join(input)).unwrap().video().rate.to_f64();
        assert_eq!(rate, if input == "in.mpg" { 25.0 } else { 20.0 }, "{input}");
        let (before, after) = (studio.tone(input, 0), studio.tone("out.mp4", 0));
        assert!((before - after).abs() < 0.008, "the tone of {input} moved from {before} to {after}");
    }
    for input in ["in.h264", "in.y4m"] {
        studio.ffmpeg(&format!("{PICTURE} {input}"));
        assert_eq!(studio.stabilize(input, "out.mp4"), "");
        studio.assert_alike(input, "out.mp4");
        assert_eq!(studio.times("out.mp4", "v")[FRAMES - 1], 0.55);
    }
}

#[test]
fn uneven_times_are_kept_or_else_warned_of() {
    let studio = Studio::new();
    let uneven = "-vf settb=1/1000,setpts=N*50+N*N*7 -vsync passthrough -enc_time_base 1/1000 -bf 3";
    studio.ffmpeg(&format!("{PICTURE} {uneven} in.mp4"));
    let before = studio.times("in.mp4", "v");
    assert_eq!(before[..3], [0.0, 0.057, 0.128]);
    for output in ["out.mp4", "out.mkv", "out.webm"] {
        assert_eq!(studio.stabilize("in.mp4", output), "");
        let after = studio.times(output, "v");
        assert!(
            after.len() == before.len() && before.iter().zip(&after).all(|(a, b)| (a - b).abs() < 0.0011),
            "{after:?}"
        );
    }
    assert!(studio.stabilize("in.mp4", "out.y4m").contains("Y4M cannot hold the frames' own times"));
    assert_eq!(read_frames(&studio.0.path().join("out.y4m")).len(), before.len());
}

#[test]
fn a_track_that_starts_late_still_does() {
    let studio = Studio::new();
    for (inputs, tone) in
        [(format!("-itsoffset 0.2 {PICTURE} {SOUND}"), 0.05), (format!("{PICTURE} -itsoffset 0.2 {SOUND}"), 0.45)]
    {
        for (input, output) in [("in.mp4", "out.mkv"), ("in.mkv", "out.mp4"), ("in.ts", "out.mov")] {
            studio.ffmpeg(&format!("{inputs} -vsync passthrough -c:v libx264 -c:a aac {input}"));
            studio.stabilize(input, output);
            let after = studio.tone(output, 0);
            assert!((after - tone).abs() < 0.003, "from {input}, the tone is at {after}, not {tone}");
        }
    }
}

#[test]
fn matroska_times_stay_even_although_the_first_block_is_not_the_earliest() {
    let studio = Studio::new();
    studio.ffmpeg(&format!("-itsoffset 0.05 {PICTURE} {SOUND} -vsync passthrough -c:a flac in.mkv"));
    studio.stabilize("in.mkv", "out.mkv");
    assert!(studio.times("in.mkv", "v")[0] > 0.0);
    assert_eq!(studio.times("out.mkv", "v"), studio.times("in.mkv", "v"));
    assert_eq!(studio.audio_packets("out.mkv", 0), studio.audio_packets("in.mkv", 0));
}

#[test]
fn a_codec_delay_does_not_make_the_sound_late() {
    let studio = Studio::new();
    // Only FFmpeg 6 and later write one for AAC. Here it takes the place of the track's name.
    studio.ffmpeg(&format!("{PICTURE} {SOUND} -f mpegts -c:v libx264 -bf 0 -c:a aac plain.ts"));
    studio.ffmpeg("-i plain.ts -c copy -metadata:s:a title=name -write_crc32 0 plain.mkv");
    let mut bytes = fs::read(studio.0.path().join("plain.mkv")).unwrap();
    let name = bytes.windows(7).position(|element| element == b"\x53\x6E\x84name").unwrap();
    bytes[name..][..7].copy_from_slice(&[&b"\x56\xAA\x84"[..], &42_666_667_u32.to_be_bytes()].concat());
    fs::write(studio.0.path().join("in.mkv"), bytes).unwrap();
    for (output, slack) in [("out.mp4", 0.002), ("out.mkv", 0.002), ("out.webm", 0.008)] {
        studio.stabilize("in.mkv", output);
        let tone = studio.tone(output, 0);
        assert!((tone - (0.25 - 0.0427)).abs() < slack, "{output} has the tone at {tone}");
    }
}

#[test]
fn a_trimmed_clip_keeps_exactly_what_it_shows() {
    let studio = Studio::new();
    studio.ffmpeg("-f lavfi -i testsrc2=s=96x64:r=20:d=3 -f lavfi -i sine=d=3:r=48000 -g 30 long.mp4");
    studio.ffmpeg("-ss 2.4 -i long.mp4 -c copy in.mp4");
    assert_eq!(studio.stabilize("in.mp4", "out.mp4"), "");
    assert_eq!(studio.times("out.mp4", "v"), studio.times("in.mp4", "v"));
    let (before, after) = (studio.times("in.mp4", "a"), studio.times("out.mp4", "a"));
    assert!(before.len() > 25 && before == after, "{before:?} became {after:?}");
}

#[test]
fn all_audio_tracks_are_copied_untouched_with_their_languages() {
    let studio = Studio::new();
    let tracks = "-map 0 -map 1 -map 1 -map 1 -c:a:0 aac -c:a:1 ac3 -c:a:2 libmp3lame -metadata:s:a:1 language=fin";
    fs::write(studio.0.path().join("notes.srt"), "1\n00:00:00,000 --> 00:00:00,400\nAltitude 12 m\n").unwrap();
    studio
        .ffmpeg(&format!("{PICTURE} {SOUND} -i notes.srt {tracks} -map 2 -c:s mov_text -metadata title=Survey in.mp4"));
    assert!(studio.stabilize("in.mp4", "out.mp4").contains("subtitle_0 is left out"));
    for track in 0..3 {
        let packets = studio.audio_packets("in.mp4", track);
        assert!(packets.len() > 15 && studio.audio_packets("out.mp4", track) == packets, "track {track}");
        assert!((studio.tone("out.mp4", track) - 0.25).abs() < 0.002, "track {track}");
    }
    assert_eq!(studio.probe("out.mp4", "a:1", "stream_tags=language"), ["fin"]);
    assert_eq!(studio.probe("out.mp4", "v", "format_tags=title"), ["Survey"]);
    assert!(studio.stabilize("in.mp4", "out.flv").contains("audio track 2 is left out: FLV holds no more"));
}

#[test]
fn opus_crosses_between_matroska_and_mp4_in_step() {
    let studio = Studio::new();
    for (input, output) in [("in.mkv", "out.mp4"), ("in.mp4", "out.mkv"), ("in.mp4", "out.mp4"), ("in.mp4", "out.avi")]
    {
        studio.ffmpeg(&format!("{PICTURE} {SOUND} -c:a libopus {input}"));
        assert_eq!(studio.stabilize(input, output).contains("re-encoded"), output == "out.avi");
        let (before, after) = (studio.tone(input, 0), studio.tone(output, 0));
        assert!((before - after).abs() < 0.008, "from {input} to {output}, the tone moved from {before} to {after}");
    }
}

#[test]
fn sound_stays_in_step_whether_it_is_copied_or_not() {
    let studio = Studio::new();
    for (codec, input, outputs) in [
        ("flac", "in.mkv", ["out.mkv", "out.ts", "out.flv"]),
        ("libopus", "in.ts", ["out.mp4", "out.mkv", "out.webm"]),
        ("libopus", "in.mkv", ["out.mov", "out.ts", "out.flv"]),
    ] {
        studio.ffmpeg(&format!("{PICTURE} {SOUND} -c:a {codec} {input}"));
        for output in outputs {
            studio.stabilize(input, output);
            let (before, after) = (studio.tone(input, 0), studio.tone(output, 0));
            assert!((before - after).abs() < 0.015, "{codec} from {input} to {output}: {before} became {after}");
        }
    }
}

#[test]
fn audio_that_does_not_fit_is_re_encoded() {
    let studio = Studio::new();
    studio.ffmpeg(&format!("{PICTURE} {SOUND} -ac 2 -c:a alac in.mov"));
    for (output, name, codec) in [("out.mkv", "FLAC", "flac"), ("out.avi", "PCM", "pcm_s16le")] {
        assert!(studio.stabilize("in.mov", output).contains(&format!("re-encoded as {name}")));
        assert_eq!(studio.probe(output, "a", "stream=codec_name,channels"), [format!("{codec},2")]);
        let samples = |name| studio.ffmpeg(&format!("-i {name} -f s16le -")).len();
        assert_eq!(samples(output), samples("in.mov"));
    }
    studio.ffmpeg(&format!("{PICTURE} {SOUND} -ac 6 -c:a pcm_s16le in.mov"));
    studio.stabilize("in.mov", "out.mp4");
    assert_eq!(studio.probe("out.mp4", "a", "stream=codec_name,channels"), ["aac,6"]);
}

#[test]
fn colour_tags_and_pixel_aspect_are_kept() {
    let studio = Studio::new();
    let tags = "stream=sample_aspect_ratio,color_range,color_space,color_transfer,color_primaries";
    for (input, options) in [
        ("hd.mp4", "-color_range tv -colorspace bt709 -color_primaries bt709 -color_trc bt709 -vf setsar=4/3"),
        ("full.mp4", "-color_range pc -colorspace bt709 -color_primaries bt709 -color_trc bt709"),
        ("phone.mov", "-color_range pc -colorspace smpte170m -color_primaries smpte432 -color_trc iec61966-2-1"),
        ("range-only.mkv", "-color_range pc"),
        ("matrix-only.mp4", "-color_range pc -colorspace bt709"),
        ("untagged.y4m", "-color_range tv"),
        (
            "hlg.mov",
            "-c:v libx265 -pix_fmt yuv420p10le -colorspace bt2020nc -color_primaries bt2020 -color_trc arib-std-b67",
        ),
    ] {
        studio.ffmpeg(&format!("{PICTURE} {options} {input}"));
        for output in ["out.mp4", "out.mkv"] {
            assert_eq!(studio.stabilize(input, output).contains("10 bits"), input == "hlg.mov");
            assert_eq!(studio.probe(output, "v", tags), studio.probe(input, "v", tags), "{input} to {output}");
            studio.assert_alike(input, output);
        }
    }
    studio.stabilize("full.mp4", "out.y4m");
    assert_eq!(studio.probe("out.y4m", "v", "stream=color_range"), ["pc"]);
}

#[test]
fn unusual_pictures_keep_their_size() {
    let studio = Studio::new();
    for (input, options, coded) in [
        ("odd.y4m", "-s 95x63", "95,63,yuv444p"),
        ("narrow.y4m", "-s 98x66", "98,66,yuv420p"),
        ("grey.y4m", "-pix_fmt gray -color_range pc", "96,64,yuvj420p"),
        ("422.mov", "-c:v prores", "96,64,yuv422p"),
        ("interlaced.mp4", "-flags +ildct+ilme", "96,64,yuv420p"),
    ] {
        studio.ffmpeg(&format!("{PICTURE} {options} {input}"));
        assert_eq!(studio.stabilize(input, "out.mp4").contains("interlaced"), input == "interlaced.mp4");
        assert_eq!(studio.probe("out.mp4", "v", "stream=width,height,pix_fmt"), [coded]);
        assert!(studio.probe("out.mp4", "v", "frame=interlaced_frame").iter().all(|flag| flag.starts_with('0')));
        studio.assert_alike(input, "out.mp4");
    }
}

#[test]
fn orientation_is_kept_as_a_tag_or_else_in_the_pixels() {
    let studio = Studio::new();
    studio.ffmpeg(&format!("{PICTURE} upright.mp4"));
    let mut bytes = fs::read(studio.0.path().join("upright.mp4")).unwrap();
    let matrix = bytes.windows(4).rposition(|kind| kind == b"tkhd").unwrap() + 44;
    for [a, b, c, d] in [[0, 1, -1, 0], [-1, 0, 0, -1], [0, -1, 1, 0], [-1, 0, 0, 1], [0, 1, 1, 0]] {
        bytes[matrix..][..20]
            .copy_from_slice([a, b, 0, c, d].map(|sign: i32| (sign << 16).to_be_bytes()).as_flattened());
        fs::write(studio.0.path().join("in.mp4"), &bytes).unwrap();
        for (output, size) in [("out.mp4", "96,64"), ("out.mkv", if a == 0 { "64,96" } else { "96,64" })] {
            studio.stabilize("in.mp4", output);
            assert_eq!(studio.probe(output, "v", "stream=width,height"), [size]);
            studio.assert_alike("in.mp4", output);
        }
    }
}

#[test]
fn names_stay_text() {
    let studio = Studio::new();
    studio.ffmpeg(&format!("{PICTURE} {SOUND} in.mp4"));
    let (input, output) = (OsStr::from_bytes(b"a ! fakesink \"b\" \xff"), OsStr::from_bytes(b"it's %d ! \xfe.MkV"));
    fs::rename(studio.0.path().join("in.mp4"), studio.0.path().join(input)).unwrap();
    succeed(&mut studio.command(input, output));
    assert_eq!(read_frames(&studio.0.path().join(output)).len(), FRAMES);
}

#[test]
fn a_truncated_file_is_an_error() {
    let studio = Studio::new();
    let whole = |name: &str, options| {
        studio.ffmpeg(&format!("{PICTURE} {SOUND} {options} {name}"));
        fs::read(studio.0.path().join(name)).unwrap()
    };
    for bytes in [
        whole("index-first.mp4", "-movflags faststart"),
        whole("index-last.mov", ""),
        whole("fragments.mp4", "-movflags frag_keyframe+empty_moov+skip_trailer"),
        whole("in.mkv", ""),
        whole("live.webm", "-c:v libvpx -live 1"),
        whole("in.avi", ""),
        whole("in.flv", "-c:a aac"),
        whole("in.ogv", "-g 1"),
        whole("in.ts", ""),
    ] {
        fs::write(studio.0.path().join("cut"), &bytes).unwrap();
        assert_eq!(read_frames(&studio.0.path().join("cut")).len(), FRAMES);
        for length in [bytes.len() * 2 / 3 + 1, bytes.len() - 1] {
            fs::write(studio.0.path().join("cut"), &bytes[..length]).unwrap();
            fail(&mut studio.command("cut", "out.mp4"), "it is truncated");
        }
    }
    assert!(!studio.0.path().join("out.mp4").exists());
}

#[test]
fn frames_that_damage_took_are_told_of() {
    let studio = Studio::new();
    studio.ffmpeg(&format!("{PICTURE} -g 1 in.mp4"));
    let packet: Vec<usize> =
        studio.probe("in.mp4", "v", "packet=size,pos")[5].split(',').map(|n| n.parse().unwrap()).collect();
    let mut bytes = fs::read(studio.0.path().join("in.mp4")).unwrap();
    bytes[packet[1]..][..packet[0]].fill(0);
    fs::write(studio.0.path().join("in.mp4"), bytes).unwrap();
    assert!(studio.stabilize("in.mp4", "out.mp4").contains("only 11 of its 12 frames"));
}

#[test]
fn tracks_that_lie_far_apart_do_not_stall() {
    let studio = Studio::new();
    // All the video comes first, and its encoder is a minute of sound behind.
    let inputs = "-f lavfi -i testsrc2=s=96x64:r=1/5:d=60 -f lavfi -i sine=d=60:r=8000";
    studio.ffmpeg(&format!("{inputs} -c:a aac -chunk_size 100000000 -max_interleave_delta 0 in.mp4"));
    assert_eq!(studio.stabilize("in.mp4", "out.mp4"), "");
    assert_eq!(studio.times("out.mp4", "v"), studio.times("in.mp4", "v"));
    assert!(studio.audio_packets("out.mp4", 0) == studio.audio_packets("in.mp4", 0));
}

#[test]
fn what_is_no_usable_video_gets_one_line() {
    let studio = Studio::new();
    studio.ffmpeg(&format!("{SOUND} sound.m4a"));
    studio.ffmpeg(&format!("{PICTURE} -frames:v 1 photo.png"));
    studio.ffmpeg(&format!("{PICTURE} -s 8x8 tiny.mp4"));
    studio.ffmpeg(&format!("{PICTURE} -s 9000x16 -c:v mjpeg wide.avi"));
    studio.ffmpeg(&format!("{PICTURE} playlist.m3u8"));
    for (input, cause) in [
        ("sound.m4a", "it has no video track"),
        ("photo.png", "it is not a video, but image/png"),
        ("tiny.mp4", "the frame size is 8x8"),
        ("wide.avi", "the frame size is 9000x16"),
        ("playlist.m3u8", "it is not a video"),
    ] {
        fail(&mut studio.command(input, "out.mp4"), cause);
    }
    assert!(!studio.0.path().join("out.mp4").exists());
}

#[test]
fn a_muxer_that_cannot_write_gets_one_line() {
    let studio = Studio::new();
    studio.ffmpeg(&format!("{PICTURE} {SOUND} in.mp4"));
    for name in ["full.mkv", "full.mp4"] {
        symlink("/dev/full", studio.0.path().join(name)).unwrap();
    }
    fail(&mut studio.command("in.mp4", "full.mkv"), "No space left");
    fail(&mut studio.command("in.mp4", "full.mp4"), "MP4 needs a file that it can seek in");
}

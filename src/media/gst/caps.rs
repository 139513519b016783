//! Between GStreamer's descriptions of raw video and ours.

use std::time::Duration;

use gstreamer as gst;
use gstreamer_video::{
    VideoChromaSite, VideoColorMatrix, VideoColorRange, VideoColorimetry, VideoFormat, VideoInfo, VideoMeta,
};

use crate::Orientation;
use crate::frame::{Colour, Frame, Layout, Matrix, PixelFormat};
use crate::media::{Cause, ChromaSite, Ratio, Video};

const MATRICES: [(Matrix, VideoColorMatrix, &str); 3] = [
    (Matrix::Bt601, VideoColorMatrix::Bt601, "bt601"),
    (Matrix::Bt709, VideoColorMatrix::Bt709, "bt709"),
    (Matrix::Bt2020, VideoColorMatrix::Bt2020, "bt2020"),
];

/// GStreamer replaces an unknown matrix with a guess from the frame's size, and forgets the range while at it. It
/// leaves alone a number outside its list, which encoders and muxers then write as "unspecified".
const UNSPECIFIED_MATRIX: VideoColorMatrix = VideoColorMatrix::__Unknown(255);

pub(super) const CHROMA_SITES: [(ChromaSite, VideoChromaSite); 3] = [
    (ChromaSite::Centre, VideoChromaSite::JPEG),
    (ChromaSite::Left, VideoChromaSite::MPEG2),
    (ChromaSite::TopLeft, VideoChromaSite::COSITED),
];

/// Each orientation's matrix, with GStreamer's tag for it and the direction in which `videoflip` applies it.
const ORIENTATIONS: [([i8; 4], &str, &str); 8] = [
    ([1, 0, 0, 1], "rotate-0", "identity"),
    ([0, 1, -1, 0], "rotate-90", "90r"),
    ([-1, 0, 0, -1], "rotate-180", "180"),
    ([0, -1, 1, 0], "rotate-270", "90l"),
    ([-1, 0, 0, 1], "flip-rotate-0", "horiz"),
    ([0, -1, -1, 0], "flip-rotate-90", "ur-ll"),
    ([1, 0, 0, -1], "flip-rotate-180", "vert"),
    ([0, 1, 1, 0], "flip-rotate-270", "ul-lr"),
];

pub(super) fn orientation_of(tag: &str) -> Option<Orientation> {
    Orientation::from_matrix(ORIENTATIONS.iter().find(|names| names.1 == tag)?.0)
}

pub(super) fn direction(turn: Orientation) -> &'static str {
    ORIENTATIONS.iter().find(|names| names.0 == turn.matrix()).map_or("identity", |names| names.2)
}

/// `None` where GStreamer says that it doesn't know.
pub fn ratio(fraction: gst::Fraction) -> Option<Ratio> {
    Ratio::new(fraction.numer(), fraction.denom())
}

/// Whether the frames are in the memory of a Jetson's decoder, which only `nvvidconv` can read.
pub fn is_nvmm(caps: &gst::CapsRef) -> bool {
    caps.features(0).is_some_and(|features| features.contains("memory:NVMM"))
}

pub(super) fn video_format(format: PixelFormat) -> VideoFormat {
    match format {
        PixelFormat::Grey => VideoFormat::Gray8,
        PixelFormat::I420 => VideoFormat::I420,
        PixelFormat::I422 => VideoFormat::Y42b,
        PixelFormat::I444 => VideoFormat::Y444,
        PixelFormat::Nv12 => VideoFormat::Nv12,
        PixelFormat::Nv16 => VideoFormat::Nv16,
    }
}

/// A video as GStreamer describes it, with GStreamer's own strides: [`layout_of`] gives those.
pub fn info_of(video: &Video) -> Result<VideoInfo, Cause> {
    Ok(VideoInfo::from_caps(caps_of(video)?.as_ref())?)
}

/// The caps of a video's raw frames. A tag that the video lacks stays unspecified.
pub fn caps_of(video: &Video) -> Result<gst::Caps, Cause> {
    let layout = &video.layout;
    let site = CHROMA_SITES.iter().find(|site| site.0 == video.chroma_site).map(|site| site.1);
    let info = VideoInfo::builder(video_format(layout.format()), layout.width() as u32, layout.height() as u32)
        .fps(video.rate.terms())
        .par(video.pixel_aspect.map_or((1, 1), |aspect| aspect.terms()))
        .chroma_site_if_some(site)
        .build()?;
    let mut caps = info.to_caps()?;
    caps.make_mut().set("colorimetry", colorimetry_of(video).to_string());
    Ok(caps)
}

fn colorimetry_of(video: &Video) -> VideoColorimetry {
    let known = MATRICES.iter().find(|matrix| matrix.0 == video.colour.matrix);
    let name = video.colorimetry.as_deref().or(known.map(|matrix| matrix.2)).unwrap_or("0:0:0:0");
    let tags: VideoColorimetry = name.parse().unwrap_or_else(|_| "0:0:0:0".parse().expect("four numbers are valid"));
    let range = if video.colour.full_range { VideoColorRange::Range0_255 } else { VideoColorRange::Range16_235 };
    let matrix = match tags.matrix() {
        VideoColorMatrix::Unknown | VideoColorMatrix::Rgb => UNSPECIFIED_MATRIX,
        matrix => matrix,
    };
    VideoColorimetry::new(range, matrix, tags.transfer(), tags.primaries())
}

/// Where the planes lie in a buffer that carries no video meta.
pub fn layout_of(info: &VideoInfo) -> Result<Layout, Cause> {
    strided(info, info.offset(), info.stride())
}

pub fn colour_of(tags: &VideoColorimetry) -> Colour {
    let matrix = MATRICES.iter().find(|matrix| matrix.1 == tags.matrix()).map_or(Matrix::Unknown, |matrix| matrix.0);
    Colour { matrix, full_range: tags.range() == VideoColorRange::Range0_255 }
}

/// A buffer's picture, with no copy. Its time and tags are left for the caller to set.
pub fn view_of<'a>(
    buffer: &'a gst::BufferRef,
    info: &VideoInfo,
) -> Result<Frame<gst::BufferMap<'a, gst::buffer::Readable>>, Cause> {
    let layout = match buffer.meta::<VideoMeta>() {
        Some(meta) => strided(info, meta.offset(), meta.stride())?,
        None => layout_of(info)?,
    };
    Ok(Frame::from_bytes(layout, buffer.map_readable()?, Duration::ZERO)?)
}

fn strided(info: &VideoInfo, offsets: &[usize], strides: &[i32]) -> Result<Layout, Cause> {
    let format = PixelFormat::ALL.into_iter().find(|&format| video_format(format) == info.format());
    let format = format.ok_or_else(|| Cause(format!("frames in the format {} are not supported", info.format())))?;
    let mut unsigned = [0; 4];
    // A negative stride becomes one that `with_strides` refuses.
    unsigned.iter_mut().zip(strides).for_each(|(to, &from)| *to = from as usize);
    let packed = Layout::packed(format, info.width() as usize, info.height() as usize)?;
    Ok(packed.with_strides(offsets, &unsigned[..strides.len()])?)
}

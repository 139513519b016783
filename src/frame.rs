//! Frames: 8-bit YUV planes with their strides, colour tags and capture time.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use crate::{Error, Result};

/// The shortest side that a frame may have, in pixels.
pub const MIN_SIDE: usize = 16;
/// The longest side that a frame may have, in pixels.
pub const MAX_SIDE: usize = 8192;

/// The largest page of memory. Whole pages are pinned, and a GPU driver refuses to copy a buffer that is pinned in part,
/// so a frame of our own keeps this much clear on both sides.
const PAGE: usize = 64 << 10;

/// How a frame's samples are arranged. Luma is always the first plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum PixelFormat {
    Grey,
    /// Y, U and V planes; chroma at half the width and height.
    I420,
    /// Y, U and V planes; chroma at half the width.
    I422,
    /// Y, U and V planes of one size.
    I444,
    /// Y, then interleaved UV at half the width and height.
    Nv12,
    /// Y, then interleaved UV at half the width.
    Nv16,
}

impl PixelFormat {
    pub const ALL: [Self; 6] = [Self::Grey, Self::I420, Self::I422, Self::I444, Self::Nv12, Self::Nv16];

    /// For each plane: what divides the width, what divides the height, and the samples in a pixel.
    fn planes(self) -> &'static [[usize; 3]] {
        const FULL: [usize; 3] = [1, 1, 1];
        match self {
            Self::Grey => &[FULL],
            Self::I420 => &[FULL, [2, 2, 1], [2, 2, 1]],
            Self::I422 => &[FULL, [2, 1, 1], [2, 1, 1]],
            Self::I444 => &[FULL, FULL, FULL],
            Self::Nv12 => &[FULL, [2, 2, 2]],
            Self::Nv16 => &[FULL, [2, 1, 2]],
        }
    }
}

/// The matrix that turns YUV into RGB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Matrix {
    #[default]
    Unknown,
    Bt601,
    Bt709,
    Bt2020,
}

/// What the samples mean. The stabilizer passes these tags on and never acts on them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Colour {
    pub matrix: Matrix,
    /// Luma spans 0 to 255, not 16 to 235.
    pub full_range: bool,
}

/// Where one plane lies in a frame's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plane {
    pub offset: usize,
    /// Bytes from one row to the next.
    pub stride: usize,
    pub width: usize,
    pub height: usize,
    /// Interleaved samples in a pixel: 1, or 2 for UV.
    pub channels: usize,
}

impl Plane {
    /// Bytes of picture in a row, without padding.
    pub fn row_bytes(&self) -> usize {
        self.width * self.channels
    }

    /// From the plane's first sample to just past its last. The last row need not be padded.
    pub fn bytes(&self) -> std::ops::Range<usize> {
        self.offset..self.offset + self.stride * (self.height - 1) + self.row_bytes()
    }
}

/// A frame's format and size, and where its planes lie. Always valid: planes are in order and don't overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    format: PixelFormat,
    planes: [Plane; 3],
}

impl Layout {
    /// Planes and rows that follow each other with no padding. Chroma sizes round up.
    pub fn packed(format: PixelFormat, width: usize, height: usize) -> Result<Self> {
        if [width, height].iter().any(|side| !(MIN_SIDE..=MAX_SIDE).contains(side)) {
            let limits = format!("each side must be from {MIN_SIDE} to {MAX_SIDE} pixels");
            return Err(Error::Frame(format!("the frame size is {width}x{height}, but {limits}")));
        }
        let mut planes = [Plane::default(); 3];
        let mut offset = 0;
        for (plane, &[across, down, channels]) in planes.iter_mut().zip(format.planes()) {
            let (width, height) = (width.div_ceil(across), height.div_ceil(down));
            *plane = Plane { offset, stride: width * channels, width, height, channels };
            offset = plane.bytes().end;
        }
        Ok(Self { format, planes })
    }

    /// The same picture as a driver or decoder laid it out: an offset and a stride for each plane.
    pub fn with_strides(mut self, offsets: &[usize], strides: &[usize]) -> Result<Self> {
        let count = self.planes().len();
        if offsets.len() != count || strides.len() != count {
            return Err(Error::Frame(format!("a {self} frame needs {count} offsets and {count} strides")));
        }
        let mut end = 0;
        for (index, (&offset, &stride)) in offsets.iter().zip(strides).enumerate() {
            let plane = self.planes[index];
            if offset < end || stride < plane.row_bytes() || offset.max(stride) > i32::MAX as usize {
                let place = format!("offset {offset} and stride {stride}");
                return Err(Error::Frame(format!("plane {index} of a {self} frame cannot have {place}")));
            }
            self.planes[index] = Plane { offset, stride, ..plane };
            end = self.planes[index].bytes().end;
        }
        Ok(self)
    }

    pub fn format(&self) -> PixelFormat {
        self.format
    }

    pub fn width(&self) -> usize {
        self.planes[0].width
    }

    pub fn height(&self) -> usize {
        self.planes[0].height
    }

    pub fn planes(&self) -> &[Plane] {
        &self.planes[..self.format.planes().len()]
    }

    /// The bytes that a frame of this layout needs.
    pub fn size(&self) -> usize {
        self.planes().last().map_or(0, |plane| plane.bytes().end)
    }

    /// Whether format and size agree, whatever the strides.
    pub fn same_picture(&self, other: &Self) -> bool {
        (self.format, self.width(), self.height()) == (other.format, other.width(), other.height())
    }

    /// Portrait frames are transposed on their way to the networks, whose shapes are fixed.
    pub fn is_portrait(&self) -> bool {
        self.height() > self.width()
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{} {:?}", self.width(), self.height(), self.format)
    }
}

/// One picture, in bytes that it owns or borrows.
#[derive(Clone)]
pub struct Frame<B = Vec<u8>> {
    layout: Layout,
    /// Declared before the bytes, so that it is dropped before them.
    kept: Kept,
    bytes: B,
    /// Where in the bytes the picture is.
    start: usize,
    /// When it was captured, on any clock that the whole stream shares.
    pub time: Duration,
    pub colour: Colour,
}

/// What a back end has tied to one frame's bytes. A clone has bytes of its own, and so starts with nothing.
#[derive(Default)]
struct Kept(OnceLock<Box<dyn Send + Sync>>);

impl Clone for Kept {
    fn clone(&self) -> Self {
        Self::default()
    }
}

pub type FrameRef<'a> = Frame<&'a [u8]>;
pub type FrameMut<'a> = Frame<&'a mut [u8]>;

impl Frame {
    /// A frame of zeros.
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            kept: Kept::default(),
            start: PAGE,
            bytes: vec![0; PAGE + layout.size() + PAGE],
            time: Duration::ZERO,
            colour: Colour::default(),
        }
    }

    /// The first time, ties what `make` gives to this frame. It is dropped just before the bytes are.
    pub(crate) fn keep<T: Send + Sync + 'static>(&self, make: impl FnOnce() -> T) {
        self.kept.0.get_or_init(|| Box::new(make()));
    }
}

impl<B> Frame<B> {
    pub fn layout(&self) -> &Layout {
        &self.layout
    }
}

impl<B: AsRef<[u8]>> Frame<B> {
    /// A frame in someone else's buffer, with no copy.
    pub fn from_bytes(layout: Layout, bytes: B, time: Duration) -> Result<Self> {
        let (has, needs) = (bytes.as_ref().len(), layout.size());
        if has < needs {
            return Err(Error::Frame(format!("a {layout} frame needs {needs} bytes, but the buffer has {has}")));
        }
        Ok(Self { layout, kept: Kept::default(), start: 0, bytes, time, colour: Colour::default() })
    }

    pub fn view(&self) -> FrameRef<'_> {
        Frame {
            layout: self.layout,
            kept: Kept::default(),
            start: 0,
            bytes: self.bytes(),
            time: self.time,
            colour: self.colour,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes.as_ref()[self.start..][..self.layout.size()]
    }

    pub fn plane(&self, index: usize) -> &[u8] {
        &self.bytes()[self.layout.planes()[index].bytes()]
    }

    /// A plane's rows, without padding.
    pub fn rows(&self, index: usize) -> impl Iterator<Item = &[u8]> {
        let plane = self.layout.planes()[index];
        self.plane(index).chunks(plane.stride).map(move |row| &row[..plane.row_bytes()])
    }
}

impl<B: AsMut<[u8]>> Frame<B> {
    pub fn view_mut(&mut self) -> FrameMut<'_> {
        let (layout, time, colour) = (self.layout, self.time, self.colour);
        Frame { layout, kept: Kept::default(), start: 0, bytes: self.bytes_mut(), time, colour }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes.as_mut()[self.start..][..self.layout.size()]
    }

    pub fn plane_mut(&mut self, index: usize) -> &mut [u8] {
        let plane = self.layout.planes()[index];
        &mut self.bytes_mut()[plane.bytes()]
    }

    /// A plane's rows, without padding.
    pub fn rows_mut(&mut self, index: usize) -> impl Iterator<Item = &mut [u8]> {
        let plane = self.layout.planes()[index];
        self.plane_mut(index).chunks_mut(plane.stride).map(move |row| &mut row[..plane.row_bytes()])
    }

    /// Takes over the picture, time and tags of a frame of the same format and size. Strides may differ.
    pub fn copy_from(&mut self, source: &Frame<impl AsRef<[u8]>>) -> Result<()> {
        source.expect(&self.layout)?;
        for index in 0..self.layout.planes().len() {
            self.rows_mut(index).zip(source.rows(index)).for_each(|(to, from)| to.copy_from_slice(from));
        }
        (self.time, self.colour) = (source.time, source.colour);
        Ok(())
    }
}

impl<B> Frame<B> {
    /// Fails unless this frame has the format and size of `layout`.
    pub(crate) fn expect(&self, layout: &Layout) -> Result<()> {
        if self.layout.same_picture(layout) {
            return Ok(());
        }
        Err(Error::Frame(format!("a frame is {}, but {layout} was expected", self.layout)))
    }
}

impl<B> fmt::Debug for Frame<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({} at {:?})", self.layout, self.time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chroma_of_an_odd_size_rounds_up() {
        assert_eq!(Layout::packed(PixelFormat::I420, 17, 19).unwrap().size(), 17 * 19 + 2 * 9 * 10);
        assert_eq!(Layout::packed(PixelFormat::Nv16, 17, 19).unwrap().size(), 17 * 19 + 18 * 19);
    }

    #[test]
    fn impossible_layouts_are_refused() {
        let error = Layout::packed(PixelFormat::Grey, usize::MAX, 16).unwrap_err();
        assert!(error.to_string().contains("from 16 to 8192"));
        let layout = Layout::packed(PixelFormat::Nv12, 16, 16).unwrap();
        assert!(layout.with_strides(&[0, 256], &[15, 16]).is_err());
        assert!(layout.with_strides(&[0, 255], &[16, 16]).is_err());
        assert!(layout.with_strides(&[0], &[16]).is_err());
        assert!(Frame::from_bytes(layout, [0; 383], Duration::ZERO).is_err());
    }

    #[test]
    fn a_copy_leaves_the_padding_behind() {
        let packed = Layout::packed(PixelFormat::Nv12, 16, 16).unwrap();
        let padded = packed.with_strides(&[0, 512], &[32, 32]).unwrap();
        let bytes: Vec<u8> = (0..padded.size()).map(|i| if i % 32 < 16 { 7 } else { 99 }).collect();
        let mut copy = Frame::new(packed);
        copy.copy_from(&Frame::from_bytes(padded, bytes, Duration::from_secs(3)).unwrap()).unwrap();
        assert_eq!(copy.bytes(), [7; 384]);
        assert_eq!(copy.time, Duration::from_secs(3));
    }
}

//! YUV4MPEG2: a line of parameters, then raw frames. Samples go straight between the file and the caller's frame,
//! which may be pinned for a GPU. The `y4m` crate would copy each frame through a buffer of its own.

use std::io::{self, BufRead, BufReader, ErrorKind, IoSlice, Read, Write};

use super::error::Cause;
use super::interlace::Scan;
use super::video::{ChromaSite, Ratio, Video};
use crate::frame::{Frame, FrameMut, Layout, PixelFormat};

pub(super) const MAGIC: &[u8] = b"YUV4MPEG2";
const FRAME_LINE: &[u8] = b"FRAME\n";
const MAX_LINE: u64 = 4096;
const FULL_RANGE: &str = "XCOLORRANGE=FULL";

/// The values of the `C` parameter. Where two mean the same, the first is written.
const SAMPLINGS: [(&str, PixelFormat, ChromaSite); 7] = [
    ("420jpeg", PixelFormat::I420, ChromaSite::Centre),
    ("420mpeg2", PixelFormat::I420, ChromaSite::Left),
    ("420paldv", PixelFormat::I420, ChromaSite::TopLeft),
    ("420", PixelFormat::I420, ChromaSite::Centre),
    ("422", PixelFormat::I422, ChromaSite::Left),
    ("444", PixelFormat::I444, ChromaSite::Centre),
    ("mono", PixelFormat::Grey, ChromaSite::Centre),
];

pub(super) struct Y4mReader<R> {
    input: BufReader<R>,
    video: Video,
    /// Bits in a sample. Above 8, a sample takes two bytes.
    depth: u32,
    scan: Scan,
    line: Vec<u8>,
    deep_samples: Vec<u8>,
    index: u64,
}

impl<R: Read> Y4mReader<R> {
    /// Reads the rest of the header from an input whose [`MAGIC`] has been read. `length` is the whole file's.
    pub fn after_magic(input: R, length: Option<u64>) -> Result<Self, Cause> {
        // Reads larger than the buffer bypass it, so a small one spares the frames a copy.
        let mut input = BufReader::with_capacity(64, input);
        let mut line = Vec::new();
        read_line(&mut input, &mut line)?;
        let Some(parameters) = line.strip_suffix(b"\n") else {
            return Err(Cause::new("it is truncated in its Y4M header"));
        };
        let (mut video, depth, scan) = parse_header(&String::from_utf8_lossy(parameters))?;
        let deep_samples = vec![0; if depth > 8 { 2 * video.layout.size() } else { 0 }];
        let frame_bytes = FRAME_LINE.len() + video.layout.size().max(deep_samples.len());
        video.frames = length.map(|all| all.saturating_sub((MAGIC.len() + line.len()) as u64) / frame_bytes as u64);
        Ok(Self { input, video, depth, scan, line, deep_samples, index: 0 })
    }

    pub fn video(&self) -> &Video {
        &self.video
    }

    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// Returns how the frame was scanned, or `None` at the end.
    pub fn read(&mut self, frame: &mut FrameMut) -> Result<Option<Scan>, Cause> {
        let number = self.index + 1;
        let truncated = || Cause(format!("it is truncated in frame {number}"));
        read_line(&mut self.input, &mut self.line)?;
        match self.line.as_slice() {
            [] => return Ok(None),
            FRAME_LINE | [b'F', b'R', b'A', b'M', b'E', b' ', .., b'\n'] => {}
            [.., b'\n'] => return Err(Cause(format!("it is damaged: frame {number} does not begin with FRAME"))),
            _ => return Err(truncated()),
        }
        match self.read_samples(frame) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(truncated()),
            result => result?,
        }
        (frame.time, frame.colour) = (self.video.rate.time_of(self.index), self.video.colour);
        self.index += 1;
        Ok(Some(self.scan))
    }

    fn read_samples(&mut self, frame: &mut FrameMut) -> io::Result<()> {
        let planes = 0..self.video.layout.planes().len();
        if self.depth > 8 {
            self.input.read_exact(&mut self.deep_samples)?;
            let mut samples = self.deep_samples.as_chunks().0.iter();
            let shift = self.depth - 8;
            for plane in planes {
                for (level, &deep) in frame.rows_mut(plane).flatten().zip(&mut samples) {
                    *level = ((u32::from(u16::from_le_bytes(deep)) + (1 << (shift - 1))) >> shift).min(255) as u8;
                }
            }
            return Ok(());
        }
        if *frame.layout() == self.video.layout {
            return self.input.read_exact(frame.bytes_mut());
        }
        planes.into_iter().try_for_each(|plane| frame.rows_mut(plane).try_for_each(|row| self.input.read_exact(row)))
    }
}

/// Reads up to and including a newline, or to the end of the input.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> Result<(), Cause> {
    line.clear();
    if input.take(MAX_LINE).read_until(b'\n', line)? as u64 == MAX_LINE {
        return Err(Cause(format!("it is damaged: a Y4M header runs on for more than {MAX_LINE} bytes")));
    }
    Ok(())
}

/// The video, the bits in a sample, and the scan.
fn parse_header(parameters: &str) -> Result<(Video, u32, Scan), Cause> {
    let words = || parameters.split_ascii_whitespace();
    let find = |letter: char| words().rev().find_map(|word| word.strip_prefix(letter));
    let invalid = |what: &str, value: &str| Cause(format!("its Y4M header gives the {what} as {value:?}"));
    let side = |letter, what: &str| {
        let value = find(letter).ok_or_else(|| Cause(format!("its Y4M header gives no frame {what}")))?;
        value.parse::<usize>().map_err(|_| invalid(&format!("frame {what}"), value))
    };
    let ratio = |letter, what| {
        let Some(value) = find(letter) else { return Ok(None) };
        let terms = value.split_once(':').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
        match terms {
            Some((0, 0 | 1)) => Ok(None),
            _ => terms.and_then(|(a, b)| Ratio::new(a, b)).map(Some).ok_or_else(|| invalid(what, value)),
        }
    };

    let sampling = find('C').unwrap_or("420");
    let (format, chroma_site, depth) = parse_sampling(sampling)
        .ok_or_else(|| Cause(format!("its Y4M sampling {sampling:?} is none of mono, 420, 422 and 444")))?;
    let layout = Layout::packed(format, side('W', "width")?, side('H', "height")?)?;
    let mut video = Video::new(layout, ratio('F', "frame rate")?.unwrap_or(Ratio::USUAL_RATE));
    video.chroma_site = chroma_site;
    video.pixel_aspect = ratio('A', "pixel aspect")?;
    let scan = match find('I') {
        Some("t") => Scan::TopFieldFirst,
        Some("b") => Scan::BottomFieldFirst,
        _ => Scan::Progressive,
    };
    // XYSCSS repeats the sampling with its depth, and would contradict an 8-bit output.
    let kept = |word: &&str| word.starts_with('X') && !(depth > 8 && word.starts_with("XYSCSS="));
    video.y4m_extensions = words().filter(kept).map(String::from).collect();
    video.colour.full_range = words().any(|word| word == FULL_RANGE);
    Ok((video, depth, scan))
}

fn parse_sampling(value: &str) -> Option<(PixelFormat, ChromaSite, u32)> {
    SAMPLINGS.iter().find_map(|&(name, format, site)| {
        let depth = match value.strip_prefix(name)? {
            "" => 8,
            suffix => suffix.trim_start_matches('p').parse().ok().filter(|depth| (9..=16).contains(depth))?,
        };
        Some((format, site, depth))
    })
}

/// Writes Y4M, a frame in one system call. Give it a plain file or pipe: a buffer would only add a copy.
pub struct Y4mWriter<W> {
    output: W,
    layout: Layout,
}

impl<W: Write> Y4mWriter<W> {
    /// Writes the header. Y4M has no interleaved chroma, so NV12 and NV16 are refused.
    pub fn new(mut output: W, video: &Video) -> io::Result<Self> {
        let (format, width, height) = (video.layout.format(), video.layout.width(), video.layout.height());
        let layout = Layout::packed(format, width, height).map_err(io::Error::other)?;
        let (sampling, ..) = SAMPLINGS
            .iter()
            .filter(|sampling| sampling.1 == format)
            .min_by_key(|sampling| sampling.2 != video.chroma_site)
            .ok_or_else(|| io::Error::other(format!("Y4M cannot hold {format:?} frames")))?;
        let aspect = video.pixel_aspect.map_or("0:0".into(), |aspect| aspect.to_string());
        let mut header = format!("YUV4MPEG2 W{width} H{height} F{} Ip A{aspect} C{sampling}", video.rate);
        let extensions = video.y4m_extensions.iter().map(String::as_str);
        let range = (video.colour.full_range && !extensions.clone().any(|x| x == FULL_RANGE)).then_some(FULL_RANGE);
        extensions.chain(range).for_each(|word| header.extend([" ", word]));
        output.write_all((header + "\n").as_bytes())?;
        Ok(Self { output, layout })
    }

    pub fn write(&mut self, frame: &Frame<impl AsRef<[u8]>>) -> io::Result<()> {
        frame.expect(&self.layout).map_err(io::Error::other)?;
        if *frame.layout() == self.layout {
            return self.write_all(&mut [IoSlice::new(FRAME_LINE), IoSlice::new(frame.bytes())]);
        }
        let rows = (0..self.layout.planes().len()).flat_map(|plane| frame.rows(plane));
        self.write_all(&mut [FRAME_LINE].into_iter().chain(rows).map(IoSlice::new).collect::<Vec<_>>())
    }

    /// Flushes the output and hands it back.
    pub fn finish(mut self) -> io::Result<W> {
        self.output.flush()?;
        Ok(self.output)
    }

    fn write_all(&mut self, mut parts: &mut [IoSlice]) -> io::Result<()> {
        while !parts.is_empty() {
            match self.output.write_vectored(parts) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut parts, written),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

//! Pictures, as the luma that the network reads.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use super::{Error, Result, pixels};

/// BT.601's, which JPEG and the usual grey versions of benchmark pictures have too.
const LUMA_WEIGHTS: [f32; 3] = [0.299, 0.587, 0.114];
/// What shows through a transparent pixel.
const BACKDROP: f32 = 128.0;
/// One step of a 16-bit sample, in grey levels.
const FINE_STEP: f32 = 255.0 / 65535.0;

/// A grey picture.
#[derive(Clone, Debug)]
pub struct Picture {
    size: [usize; 2],
    /// From 0 to 255, row by row.
    luma: Vec<f32>,
    /// Whether the samples had more than 8 bits.
    fine: bool,
}

impl Picture {
    /// From a width and a height, and bytes row by row.
    pub fn grey(size: [usize; 2], luma: &[u8]) -> Result<Self> {
        if luma.len() != pixels(size)? {
            return Err(Error::Content("the number of samples is not the width times the height"));
        }
        Ok(Self { size, luma: luma.iter().map(|&sample| sample.into()).collect(), fine: false })
    }

    /// From the content of a PNG or JPEG file, turned upright as its EXIF data says.
    pub fn decode(file: &[u8]) -> Result<Self> {
        let image = decode(file)?;
        let fine = image.color().bytes_per_pixel() > image.color().channel_count();
        let image = image.into_rgba16();
        let luma = image.pixels().map(|pixel| {
            let [red, green, blue, alpha] = pixel.0.map(|sample| f32::from(sample) * FINE_STEP);
            let luma = LUMA_WEIGHTS[0] * red + LUMA_WEIGHTS[1] * green + LUMA_WEIGHTS[2] * blue;
            BACKDROP + (luma - BACKDROP) * alpha / 255.0
        });
        Ok(Self { size: [image.width() as usize, image.height() as usize], luma: luma.collect(), fine })
    }

    /// The width and the height.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }
}

/// The luma of both pictures. A thermal or 10-bit camera fills a sliver of the 16-bit range, which the network would
/// take for a blank, so that is stretched to the whole range, but never to more than a grey level for each step.
pub(super) fn pair(before: &Picture, after: &Picture) -> Vec<f32> {
    let mut luma = [before.luma.as_slice(), &after.luma].concat();
    let (low, high) = luma.iter().fold((f32::MAX, f32::MIN), |(low, high), &value| (low.min(value), high.max(value)));
    if before.fine && after.fine && high - low < 128.0 {
        let gain = (255.0 / (high - low)).min(1.0 / FINE_STEP);
        luma.iter_mut().for_each(|value| *value = 127.5 + (*value - (low + high) / 2.0) * gain);
    }
    luma
}

/// Refuses a picture that is too large from its header alone.
pub(super) fn decode(file: &[u8]) -> Result<DynamicImage> {
    let format = image::guess_format(file).ok().filter(|format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg));
    let format = format.ok_or(Error::Content("it is not a PNG or JPEG picture"))?;
    let mut decoder = ImageReader::with_format(Cursor::new(file), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    pixels([width as usize, height as usize])?;
    // The JPEG decoder would fill in what is missing with grey.
    if format == ImageFormat::Jpeg && !reaches_its_end(file) {
        return Err(Error::Content("it is cut short"));
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Whether a JPEG file has an end marker after its headers, which may hold a thumbnail with one of its own.
fn reaches_its_end(jpeg: &[u8]) -> bool {
    let mut rest = &jpeg[2..];
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest.windows(2).any(|marker| marker == [0xff, 0xd9])
}

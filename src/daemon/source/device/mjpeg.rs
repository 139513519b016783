//! Motion JPEG, decoded straight to YUV planes.

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::frame::{Colour, Frame, Matrix};

pub const COLOUR: Colour = Colour { matrix: Matrix::Bt601, full_range: true };

#[derive(Default)]
pub struct Decoder {
    /// For the few cameras whose chroma is not 4:2:2.
    chroma: Vec<u8>,
}

impl Decoder {
    /// Fills an I422 frame. `None` if the picture is cut short, corrupt or of another size.
    pub fn decode(&mut self, bytes: &[u8], frame: &mut Frame) -> Option<()> {
        // Cameras pad their headers in odd ways, but a damaged scan would be grey blocks that upset the stabilizer.
        let options = DecoderOptions::new_fast();
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
        decoder.decode_headers().ok()?;
        decoder.set_options(options.set_strict_mode(true));
        let mut raw = decoder.raw_output();
        let [has_y, has_u, has_v, _] = raw.layout()?.map(|plane| (plane.width, plane.height));
        let &[luma, chroma, last] = frame.layout().planes() else { return None };
        if has_y != (luma.width, luma.height) || has_u != has_v {
            return None;
        }
        let (y, uv) = frame.bytes_mut().split_at_mut(chroma.offset);
        if raw.num_components()? == 1 {
            uv.fill(128);
            return raw.decode_into_planes_strided(&mut [y], &[luma.stride]).ok();
        }
        let (u, v) = uv.split_at_mut(last.offset - chroma.offset);
        let (width, height) = has_u;
        if has_u == (chroma.width, chroma.height) {
            return raw.decode_into_planes_strided(&mut [y, u, v], &[luma.stride, chroma.stride, last.stride]).ok();
        }

        self.chroma.resize(2 * width * height, 0);
        let (own_u, own_v) = self.chroma.split_at_mut(width * height);
        raw.decode_into_planes_strided(&mut [y, own_u, own_v], &[luma.stride, width, width]).ok()?;
        let (across, down) = (luma.width.div_ceil(width), luma.height.div_ceil(height));
        for (from, to) in [(own_u, u), (own_v, v)] {
            for (y, to) in to.chunks_mut(chroma.stride).enumerate() {
                let from = from.chunks(width).nth(y / down)?;
                if width == to.len() {
                    to.copy_from_slice(from);
                } else {
                    to.iter_mut().enumerate().for_each(|(x, to)| *to = from[(2 * x / across).min(width - 1)]);
                }
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::{Layout, PixelFormat};

    /// Ramps that differ in each plane, from ffmpeg's encoder with the standard Huffman tables.
    fn jpeg(format: &str) -> Vec<u8> {
        let picture = format!("nullsrc=s=70x36,format=yuv444p,geq=lum=3*X+Y:cb=90+X:cr=90+2*Y,format={format}");
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args(["-v", "error", "-nostdin", "-f", "lavfi", "-i", &picture]);
        let output =
            ffmpeg.args("-frames:v 1 -q:v 1 -strict -1 -huffman default -f mjpeg -".split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    fn decode(bytes: &[u8], width: usize) -> Option<Frame> {
        let mut frame = Frame::new(Layout::packed(PixelFormat::I422, width, 36).unwrap());
        Decoder::default().decode(bytes, &mut frame).map(|()| frame)
    }

    fn assert_ramps(frame: &Frame) {
        for (plane, [base, across, down]) in [[0, 3, 1], [90, 2, 0], [90, 0, 2]].into_iter().enumerate() {
            for (y, row) in frame.rows(plane).enumerate() {
                let near = |(x, &level): (usize, &u8)| usize::from(level).abs_diff(base + across * x + down * y) <= 4;
                assert!(row.iter().enumerate().all(near), "plane {plane}, row {y}: {row:?}");
            }
        }
    }

    #[test]
    fn every_chroma_sampling_becomes_422() {
        for format in ["yuv420p", "yuv422p", "yuv444p"] {
            assert_ramps(&decode(&jpeg(format), 70).unwrap());
        }
    }

    #[test]
    fn a_webcams_frame_has_no_huffman_tables_and_trailing_zeros() {
        let mut bytes = jpeg("yuv422p");
        let tables = bytes.windows(2).position(|marker| marker == [0xff, 0xc4]).unwrap();
        let length = usize::from(u16::from_be_bytes([bytes[tables + 2], bytes[tables + 3]]));
        bytes.splice(tables..tables + 2 + length, [0; 6]);
        bytes.extend([0; 100]);
        assert_ramps(&decode(&bytes, 70).unwrap());
    }

    #[test]
    fn a_short_frame_or_one_of_another_size_is_refused() {
        let bytes = jpeg("yuv422p");
        assert!(decode(&bytes, 72).is_none());
        for length in (0..bytes.len() - 16).step_by(7) {
            assert!(decode(&bytes[..length], 70).is_none(), "{length} of {} bytes", bytes.len());
            let closed = [&bytes[..length], &[0xff, 0xd9]].concat();
            assert!(decode(&closed, 70).is_none(), "{length} of {} bytes and an end marker", bytes.len());
        }
    }
}

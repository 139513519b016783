//! A flow field, its files, and its error against the truth.

use image::{DynamicImage, ImageFormat};
use nalgebra::Vector3;

use super::{Error, Result, picture, pixels, same_size};

/// How a Middlebury `.flo` file begins. Its width, height and vectors follow, little-endian.
const FLO_TAG: &[u8; 4] = b"PIEH";
/// A component larger than this marks a vector as unknown.
const LARGEST_KNOWN: f32 = 1e9;

/// Where each pixel goes, in pixels, right and down.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    size: [usize; 2],
    vectors: Vec<[f32; 2]>,
}

/// Mean errors over the pixels whose truth is known, as Baker et al. define them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Errors {
    /// The angle between the vectors (u, v, 1).
    pub angular_degrees: f64,
    pub end_point_px: f64,
    pub pixels: usize,
}

impl Field {
    /// From a width and a height, and vectors row by row.
    pub fn new(size: [usize; 2], vectors: Vec<[f32; 2]>) -> Result<Self> {
        if vectors.len() != pixels(size)? {
            return Err(Error::Content("the number of vectors is not the width times the height"));
        }
        Ok(Self { size, vectors })
    }

    /// From the content of a Middlebury `.flo` file, or of a 16-bit PNG file in KITTI's encoding.
    pub fn decode(file: &[u8]) -> Result<Self> {
        if let ([tag, width, height, components @ ..], []) = file.as_chunks()
            && tag == FLO_TAG
            && let (vectors, []) = components.as_chunks()
        {
            let size = [width, height].map(|&side| u32::from_le_bytes(side) as usize);
            return Self::new(size, vectors.iter().map(|vector| vector.map(f32::from_le_bytes)).collect());
        }
        if image::guess_format(file).is_ok_and(|format| format == ImageFormat::Png)
            && let DynamicImage::ImageRgb16(image) = picture::decode(file)?
        {
            let vectors = image.pixels().map(|pixel| match pixel.0 {
                [_, _, 0] => [f32::INFINITY; 2],
                [u, v, _] => [u, v].map(|sample| (f32::from(sample) - 32768.0) / 64.0),
            });
            return Self::new([image.width() as usize, image.height() as usize], vectors.collect());
        }
        Err(Error::Content("it is neither a whole .flo file nor a 16-bit RGB PNG"))
    }

    /// The content of a Middlebury `.flo` file.
    pub fn to_flo(&self) -> Vec<u8> {
        let size = self.size.map(|side| (side as u32).to_le_bytes());
        let components = self.vectors.as_flattened().iter().map(|component| component.to_le_bytes());
        [*FLO_TAG].into_iter().chain(size).chain(components).flatten().collect()
    }

    /// The width and the height.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    pub fn vectors(&self) -> &[[f32; 2]] {
        &self.vectors
    }

    pub fn errors(&self, truth: &Self) -> Result<Errors> {
        same_size(self.size, truth.size)?;
        let (mut angles, mut distances, mut pixels) = (0.0, 0.0, 0);
        for (found, wanted) in self.vectors.iter().zip(&truth.vectors).filter(|(_, wanted)| is_known(wanted)) {
            let [found, wanted] = [found, wanted].map(|&[u, v]| Vector3::new(f64::from(u), f64::from(v), 1.0));
            angles += found.angle(&wanted).to_degrees();
            distances += (found - wanted).norm();
            pixels += 1;
        }
        if pixels == 0 {
            return Err(Error::Content("the truth has no known vector"));
        }
        Ok(Errors { angular_degrees: angles / pixels as f64, end_point_px: distances / pixels as f64, pixels })
    }
}

pub(super) fn is_known(vector: &[f32; 2]) -> bool {
    vector.iter().all(|component| component.abs() <= LARGEST_KNOWN)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn flo_files_have_middleburys_layout() {
        let field = Field::new([2, 1], vec![[1.0, -2.0], [0.0, 0.5]]).unwrap();
        let file = b"PIEH\x02\0\0\0\x01\0\0\0\0\0\x80\x3f\0\0\0\xc0\0\0\0\0\0\0\0\x3f";
        assert_eq!(field.to_flo(), file);
        assert_eq!(Field::decode(file).unwrap(), field);
        assert!((0..file.len()).all(|length| Field::decode(&file[..length]).is_err()));
    }

    #[test]
    fn errors_leave_out_unknown_vectors() {
        let found = Field::new([2, 2], vec![[0.0, 0.0], [3.0, 4.0], [7.0, 7.0], [7.0, 7.0]]).unwrap();
        let truth = Field::new([2, 2], vec![[1.0, 0.0], [3.0, 4.0], [1e10, 0.0], [0.0, f32::NAN]]).unwrap();
        let errors = found.errors(&truth).unwrap();
        assert!((errors.angular_degrees - 22.5).abs() < 1e-5, "{errors:?}");
        assert_eq!((errors.end_point_px, errors.pixels), (0.5, 2));
        assert!(found.errors(&Field::new([2, 2], vec![[1e10; 2]; 4]).unwrap()).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_flo_header_is_never_believed(width: u32, height: u32, vectors in 0..4usize) {
            let file = [FLO_TAG.as_slice(), &width.to_le_bytes(), &height.to_le_bytes(), &vec![0; 8 * vectors]].concat();
            let whole = vectors > 0 && u64::from(width) * u64::from(height) == vectors as u64;
            prop_assert_eq!(Field::decode(&file).is_ok(), whole);
        }
    }
}

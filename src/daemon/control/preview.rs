//! The page's picture: raw and stabilized side by side in one JPEG, made only when it is asked for.
//!
//! A viewer asks for the next picture when it has the last, so a slow link gets fewer pictures and never older ones.

use std::sync::Arc;
use std::time::Duration;

use hyper::body::Bytes;
use jpeg_encoder::{Encoder, ImageBuffer, JpegColorType};
use tokio::sync::watch;

use crate::Frame;
use crate::daemon::camera::{Counter, Health};
use crate::daemon::clock::{Stop, now};
use crate::daemon::error::{Error, Result, guarded};
use crate::daemon::picture::{Converter, Scaler, fit};
use crate::daemon::ring;
use crate::daemon::wiring::{Peek, Wiring};

/// The longest side of each half.
const SIDE: usize = 640;
const QUALITY: u8 = 70;
/// The least time between two pictures, however fast the camera and however many the viewers.
const INTERVAL: Duration = Duration::from_millis(30);
/// How long frames keep coming after a request, so that the next one need not wait for them.
const LINGER: Duration = Duration::from_millis(400);
/// How long a request waits for a frame. The slowest camera gives one a second.
const PATIENCE: Duration = Duration::from_millis(1500);

pub struct Preview {
    requests: ring::Sender<()>,
    pictures: watch::Sender<Bytes>,
    pub made: Arc<Counter>,
}

impl Preview {
    pub fn start(wiring: &mut Wiring) -> Result<Self> {
        let ((requests, asked), pictures, made) = (ring::ring(1), watch::Sender::default(), Arc::<Counter>::default());
        let preview = Self { requests, pictures: pictures.clone(), made: made.clone() };
        let (peeks, mut health) =
            ([wiring.raw.peek(), wiring.stabilized.peek()], Health::new(wiring.camera, "the preview"));
        wiring.spawn("preview", move |stop| {
            super::give_way();
            let mut painter = None;
            while let Some(frames) = wanted_frames(&asked, &peeks, stop) {
                let begun = now();
                match guarded(|| Painter::paint(&mut painter, frames)) {
                    Ok(jpeg) => {
                        // This picture answers whoever has asked meanwhile.
                        asked.receive(Duration::ZERO, stop);
                        made.add(1);
                        pictures.send_replace(jpeg.into());
                        health.works();
                    }
                    Err(error) => health.failed(error, "the page goes without a picture"),
                }
                stop.sleep_until(begun + INTERVAL);
            }
        })?;
        Ok(preview)
    }

    /// A picture that nobody has had yet. `None` if no frames come.
    pub async fn next(&self) -> Option<Bytes> {
        let mut pictures = self.pictures.subscribe();
        self.requests.send(());
        tokio::time::timeout(PATIENCE, pictures.changed()).await.ok()?.ok()?;
        Some(pictures.borrow().clone())
    }
}

/// Waits for a request, and then for a raw and a stabilized frame. `None` at the stop.
fn wanted_frames(asked: &ring::Receiver<()>, peeks: &[Peek; 2], stop: &Stop) -> Option<[Arc<Frame>; 2]> {
    loop {
        if asked.receive(now() + LINGER, stop).is_none() {
            peeks.iter().for_each(|peek| peek.open(false));
            asked.receive(Duration::MAX, stop)?;
        }
        peeks.iter().for_each(|peek| peek.open(true));
        let deadline = now() + PATIENCE;
        if let Some(steady) = peeks[1].receive(deadline, stop)
            && let Some(raw) = peeks[0].receive(deadline, stop)
        {
            return Some([raw, steady]);
        }
    }
}

struct Painter {
    /// Of each half.
    size: (usize, usize),
    scalers: [Scaler; 2],
    converter: Converter,
    /// Both halves, in limited range.
    yuyv: Vec<u8>,
    /// JPEG's full range for each level, of luma and of chroma.
    stretch: [[u8; 256]; 2],
}

impl Painter {
    fn new([raw, steady]: &[Arc<Frame>; 2]) -> Result<Self> {
        let whole = (steady.layout().width(), steady.layout().height());
        let size = fit(whole, (whole.0.min(SIDE), whole.1.min(SIDE)));
        let stretch = |from: f32, span: f32, to: f32| {
            std::array::from_fn(|level| ((level as f32 - from) * 255.0 / span + to).round() as u8)
        };
        Ok(Self {
            size,
            scalers: [Scaler::new(raw, size)?, Scaler::new(steady, size)?],
            converter: Converter::new(size.0),
            yuyv: vec![0; 4 * size.0 * size.1],
            stretch: [stretch(16.0, 219.0, 0.0), stretch(128.0, 224.0, 128.0)],
        })
    }

    /// Keeps a painter in `slot` for as long as the frames stay alike.
    fn paint(slot: &mut Option<Self>, frames: [Arc<Frame>; 2]) -> Result<Vec<u8>> {
        let suits = |painter: &Self| painter.scalers.iter().zip(&frames).all(|(scaler, frame)| scaler.suits(frame));
        let mut painter = slot.take().filter(suits).map_or_else(|| Self::new(&frames), Ok)?;
        let half = 2 * painter.size.0;
        for (index, (scaler, frame)) in painter.scalers.iter_mut().zip(frames).enumerate() {
            painter.converter.write_yuyv(scaler.scale(&frame), &mut painter.yuyv[index * half..], 2 * half);
        }
        let mut jpeg = Vec::with_capacity(1 << 16);
        let encoded = Encoder::new(&mut jpeg, QUALITY).encode_image(&*slot.insert(painter));
        encoded.map(|()| jpeg).map_err(|error| Error::Panic(error.to_string()))
    }
}

impl ImageBuffer for &Painter {
    fn get_jpeg_color_type(&self) -> JpegColorType {
        JpegColorType::Ycbcr
    }

    fn width(&self) -> u16 {
        2 * self.size.0 as u16
    }

    fn height(&self) -> u16 {
        self.size.1 as u16
    }

    fn fill_buffers(&self, y: u16, [luma, blue, red, _]: &mut [Vec<u8>; 4]) {
        let pairs = &self.yuyv.as_chunks::<4>().0[usize::from(y) * self.size.0..][..self.size.0];
        let level = |table: usize, level: u8| self.stretch[table][usize::from(level)];
        luma.extend(pairs.iter().flat_map(|pair| [level(0, pair[0]), level(0, pair[2])]));
        blue.extend(pairs.iter().flat_map(|pair| [level(1, pair[1]); 2]));
        red.extend(pairs.iter().flat_map(|pair| [level(1, pair[3]); 2]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Layout, PixelFormat};

    #[test]
    fn raw_is_left_of_stabilized_in_true_colours_at_any_size() {
        let mut painter = None;
        for ((width, height), shown) in [((1280, 720), (1280, 360)), ((17, 33), (32, 32)), ((720, 1280), (720, 640))] {
            // Limited-range BT.601 red and white.
            let frames = [[81, 90, 240], [235, 128, 128]].map(|levels| {
                let mut frame = Frame::new(Layout::packed(PixelFormat::I420, width, height).unwrap());
                (0..3).for_each(|plane| frame.plane_mut(plane).fill(levels[plane]));
                Arc::new(frame)
            });
            let picture = image::load_from_memory(&Painter::paint(&mut painter, frames).unwrap()).unwrap().into_rgb8();
            assert_eq!(picture.dimensions(), shown);
            for (quarter, wanted) in [(1, [255, 0, 0]), (3, [255; 3])] {
                let found = picture.get_pixel(shown.0 * quarter / 4, shown.1 / 2).0;
                assert!(found.iter().zip(wanted).all(|(found, wanted)| found.abs_diff(wanted) < 5), "{found:?}");
            }
        }
    }
}

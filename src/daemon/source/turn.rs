//! Turns the picture of a camera that is mounted on its side or upside down.

use std::time::Duration;

use super::Source;
use crate::daemon::camera::{Counts, Stream};
use crate::daemon::clock::Stop;
use crate::daemon::config::Rotation;
use crate::daemon::error::Result;
use crate::frame::{Frame, Layout, PixelFormat, Plane};
use crate::media::Ratio;

/// Output columns that are filled together, so that the source rows behind them stay in the cache.
const STRIP: usize = 64;

impl Rotation {
    /// On its side, 4:2:2 would be 4:4:0, which nothing takes. It becomes 4:2:0.
    fn layout(self, from: &Layout) -> crate::Result<Layout> {
        let (width, height) = self.size((from.width(), from.height()));
        let format = match (self, from.format()) {
            (Self::Right | Self::Left, PixelFormat::Nv16) => PixelFormat::Nv12,
            (Self::Right | Self::Left, PixelFormat::I422) => PixelFormat::I420,
            (_, format) => format,
        };
        Layout::packed(format, width, height)
    }

    fn stream(self, from: &Stream) -> crate::Result<Stream> {
        let mut stream = from.clone();
        stream.video.layout = self.layout(&from.video.layout)?;
        if self != Self::Half {
            let terms = from.video.pixel_aspect.map(Ratio::terms);
            stream.video.pixel_aspect = terms.and_then(|(across, down)| Ratio::new(down, across));
        }
        Ok(stream)
    }

    fn apply(self, from: &Frame, to: &mut Frame) {
        let layout = *to.layout();
        for (index, (source, target)) in from.layout().planes().iter().zip(layout.planes()).enumerate() {
            let turn = if source.channels == 2 { Self::plane::<2> } else { Self::plane::<1> };
            turn(self, (source, from.plane(index)), (target, to.plane_mut(index)));
        }
        (to.time, to.colour) = (from.time, from.colour);
    }

    /// Both planes are packed.
    fn plane<const CHANNELS: usize>(self, (source, from): (&Plane, &[u8]), (target, to): (&Plane, &mut [u8])) {
        let (from, to) = (from.as_chunks::<CHANNELS>().0, to.as_chunks_mut::<CHANNELS>().0);
        if self == Self::Half {
            return to.iter_mut().zip(from.iter().rev()).for_each(|(to, from)| *to = *from);
        }
        let step = (source.width * source.height.div_ceil(target.width)) as isize;
        for left in (0..target.width).step_by(STRIP) {
            for (y, row) in to.chunks_mut(target.width).enumerate() {
                let (first, step) = match self {
                    Self::Right => (from.len() - source.width + y, -step),
                    _ => (source.width - 1 - y, step),
                };
                for (x, to) in (left as isize..).zip(row[left..].iter_mut().take(STRIP)) {
                    *to = from[first.wrapping_add_signed(x * step)];
                }
            }
        }
    }
}

pub struct Turned {
    source: Box<dyn Source>,
    rotation: Rotation,
    stream: Stream,
    unturned: Frame,
}

impl Turned {
    pub fn around(source: Box<dyn Source>, rotation: Rotation) -> Result<Box<dyn Source>> {
        if rotation == Rotation::None {
            return Ok(source);
        }
        let (stream, unturned) = (rotation.stream(source.stream())?, Frame::new(source.stream().video.layout));
        Ok(Box::new(Self { source, rotation, stream, unturned }))
    }
}

impl Source for Turned {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn mode(&self) -> String {
        format!("{}, turned,", self.source.mode())
    }

    fn stall_limit(&self) -> Duration {
        self.source.stall_limit()
    }

    fn read(&mut self, frame: &mut Frame, counts: &Counts, stop: &Stop) -> Result<bool> {
        let good = self.source.read(&mut self.unturned, counts, stop)?;
        let stream = self.source.stream();
        if good {
            self.rotation.apply(&self.unturned, frame);
        } else if stream.video.layout != *self.unturned.layout() {
            (self.stream, self.unturned) = (self.rotation.stream(stream)?, Frame::new(stream.video.layout));
        }
        Ok(good)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_frame, seeded};

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn every_sample_lands_where_the_turn_takes_it(frame in any_frame(), quarters in 1..4_i64) {
            let rotation = Rotation::try_from(90 * quarters).unwrap();
            let mut turned = Frame::new(rotation.layout(frame.layout()).unwrap());
            rotation.apply(&frame, &mut turned);
            for (index, (from, to)) in frame.layout().planes().iter().zip(turned.layout().planes()).enumerate() {
                let rows = if from.height > to.width { 2 } else { 1 };
                for (y, row) in turned.rows(index).enumerate() {
                    for (x, sample) in row.chunks(to.channels).enumerate() {
                        let (across, down) = match rotation {
                            Rotation::Right => (y, from.height - 1 - rows * x),
                            Rotation::Left => (from.width - 1 - y, rows * x),
                            _ => (from.width - 1 - x, from.height - 1 - y),
                        };
                        let source = &frame.plane(index)[down * from.stride + across * from.channels..];
                        prop_assert_eq!(sample, &source[..from.channels]);
                    }
                }
            }
        }
    }
}

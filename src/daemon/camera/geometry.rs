//! Each frame's geometry, from the frame path to any number of readers. A slow reader loses only its own lines.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
use hyper::body::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc;

use super::Camera;
use crate::daemon::error::Result;
use crate::daemon::ring;
use crate::daemon::threads::Spawner;
use crate::mesh::Warp;
use crate::{Frame, Geometry, Layout, Orientation, PixelFormat, Stabilizer};

/// Frames whose geometry may wait to be written as text, and lines that may wait for each reader.
const WAITING: usize = 8;

pub struct GeometryFeed {
    is_read: AtomicBool,
    readers: Mutex<Vec<mpsc::Sender<Bytes>>>,
    spare: ArrayQueue<Geometry>,
    filled: ring::Sender<Geometry>,
    /// Of frames that pass as they came.
    identity: Warp,
}

impl GeometryFeed {
    pub fn start(camera: &Camera, spawner: &Spawner, turn: Orientation) -> Result<Arc<Self>> {
        let (filled, waiting) = ring::ring(WAITING);
        let (spare, identity) = (ArrayQueue::new(WAITING), Warp::crop(1.0));
        let blank =
            Geometry::of_warp(0, &Frame::new(Layout::packed(PixelFormat::Grey, 16, 16)?), 0.0, identity.clone());
        while spare.push(blank.clone()).is_ok() {}
        let feed = Arc::new(Self { is_read: false.into(), readers: Mutex::default(), spare, filled, identity });
        let writer = camera.live.geometry.get_or_init(|| feed.clone()).clone();
        spawner.spawn("geometry", move |stop| {
            while let Some(mut geometry) = waiting.receive(Duration::MAX, stop) {
                geometry.undo_turn(turn);
                writer.send(&geometry);
                let _ = writer.spare.push(geometry);
            }
        })?;
        Ok(feed)
    }

    /// Neither waits nor allocates.
    pub fn offer(&self, sequence: u64, frame: &Frame, stabilizer: Option<&Stabilizer>) {
        if self.is_read.load(Relaxed)
            && let Some(mut geometry) = self.spare.pop()
        {
            let (confidence, warp) = stabilizer.map_or((0.0, &self.identity), |at| (at.report().confidence, at.warp()));
            geometry.renew(sequence, frame, confidence, warp);
            self.filled.send(geometry);
        }
    }

    /// The lines from the next frame on.
    pub fn subscribe(&self) -> mpsc::Receiver<Bytes> {
        let (sender, lines) = mpsc::channel(WAITING);
        self.readers().push(sender);
        self.is_read.store(true, Relaxed);
        lines
    }

    fn send(&self, geometry: &Geometry) {
        let mut line = Vec::with_capacity(1 << 15);
        if geometry.write_line(&mut line).is_ok() {
            let (line, readers) = (Bytes::from(line), self.readers());
            readers.iter().for_each(|reader| drop(reader.try_send(line.clone())));
            self.is_read.store(!readers.is_empty(), Relaxed);
        }
    }

    /// Those who are still there.
    fn readers(&self) -> MutexGuard<'_, Vec<mpsc::Sender<Bytes>>> {
        let mut readers = self.readers.lock();
        readers.retain(|reader| !reader.is_closed());
        readers
    }
}

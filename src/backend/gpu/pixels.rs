//! Shrinking and warping on the GPU.
//!
//! Planes are copied straight from and to the caller's frames, which is quickest if those are pinned. On the device they
//! have a pitch of their own, whatever the frames' strides.

use super::kernels::{ShrinkAxis, ShrinkJob, WarpJob};
use super::memory::{DeviceBuffer, Pinned, Registration};
use super::{Gpu, failed};
use crate::Result;
use crate::backend::taps::{ShrinkTaps, Taps};
use crate::backend::{Pixels, WORKING_SIZE};
use crate::frame::{Frame, FrameMut, FrameRef, Layout, Plane};
use crate::mesh::{CELLS, COLUMNS, Cell, ROWS, Warp};
use crate::models::WORKING_WIDTH;

/// Rows start on a sector of the GPU's memory.
const ROW_ALIGNMENT: usize = 32;
/// The warp reads whole words, up to one past a plane's last row.
const SPARE_BYTES: usize = 4;

/// One plane's way through the GPU.
struct Lane {
    plane: Plane,
    pitch: usize,
    /// One for each slot.
    sources: Vec<DeviceBuffer>,
    warped: DeviceBuffer,
}

impl Lane {
    fn new(gpu: &Gpu, plane: Plane, slots: usize) -> Result<Self> {
        let pitch = plane.row_bytes().next_multiple_of(ROW_ALIGNMENT);
        let bytes = pitch * plane.height;
        Ok(Self {
            plane,
            pitch,
            sources: (0..slots).map(|_| DeviceBuffer::zeroed(gpu, bytes + SPARE_BYTES)).collect::<Result<_>>()?,
            warped: DeviceBuffer::zeroed(gpu, bytes)?,
        })
    }

    fn start_warp(&self, gpu: &Gpu, slot: usize, cells: &DeviceBuffer) -> Result<()> {
        let Plane { width, height, channels, .. } = self.plane;
        let job = WarpJob {
            source: self.sources[slot].address(),
            output: self.warped.address(),
            cells: cells.address(),
            columns: COLUMNS as i32,
            rows: ROWS as i32,
            width: width as i32,
            height: height as i32,
            pitch: self.pitch as i32,
            half_pixel_across: 0.5 / width as f32,
            half_pixel_down: 0.5 / height as f32,
        };
        // SAFETY: both planes were allocated for these sizes, and `cells` for the mesh.
        unsafe { job.launch(gpu, channels) }
    }
}

/// One axis of the shrink, with its tables on the device.
struct Axis {
    job: ShrinkAxis,
    _tables: [DeviceBuffer; 2],
}

impl Axis {
    fn new(gpu: &Gpu, taps: &Taps, step: usize) -> Result<Self> {
        let tables = [DeviceBuffer::holding(gpu, &taps.first)?, DeviceBuffer::holding(gpu, &taps.weights)?];
        let [first, weights] = tables.each_ref().map(DeviceBuffer::address);
        let job =
            ShrinkAxis { first, weights, taps: taps.count as i32, size: taps.first.len() as i32, step: step as i32 };
        Ok(Self { job, _tables: tables })
    }
}

/// The pixel seam as CUDA kernels. All its memory is allocated when it is built.
pub struct GpuPixels {
    layout: Layout,
    lanes: Vec<Lane>,
    across: Axis,
    down: Axis,
    working: DeviceBuffer,
    cells: DeviceBuffer,
    pinned_cells: Pinned<Cell>,
    gpu: Gpu,
    /// A second stream, on which chroma arrives while flow runs on the first.
    uploads: Gpu,
}

impl GpuPixels {
    pub fn new(gpu: &Gpu, layout: Layout, slots: usize) -> Result<Self> {
        let taps = ShrinkTaps::working(&layout);
        let (across, down) = if taps.transposed { (WORKING_WIDTH, 1) } else { (1, WORKING_WIDTH) };
        Ok(Self {
            layout,
            lanes: layout.planes().iter().map(|&plane| Lane::new(gpu, plane, slots)).collect::<Result<_>>()?,
            across: Axis::new(gpu, &taps.across, across)?,
            down: Axis::new(gpu, &taps.down, down)?,
            working: DeviceBuffer::zeroed(gpu, WORKING_SIZE * size_of::<f32>())?,
            cells: DeviceBuffer::zeroed(gpu, CELLS * size_of::<Cell>())?,
            pinned_cells: Pinned::zeroed(gpu, CELLS)?,
            uploads: gpu.with_new_stream()?,
            gpu: gpu.clone(),
        })
    }

    pub(in crate::backend) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Pins a frame's bytes for as long as it lives. If the driver refuses, copies are only slower.
    pub fn pin(&self, frame: &Frame) {
        // SAFETY: a frame drops what it keeps before its bytes, which never move.
        frame.keep(|| unsafe { Registration::new(&self.gpu, frame.bytes()) }.ok());
    }

    /// Uploads a frame into `slot` and shrinks it to the device address `working`. `consume` queues what reads that;
    /// all of it has run when this returns.
    ///
    /// # Safety
    /// There must be room for the working picture at `working`.
    pub(in crate::backend) unsafe fn take_in(
        &self,
        slot: usize,
        frame: &FrameRef,
        working: u64,
        consume: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        frame.expect(&self.layout)?;
        self.expect_slot(slot)?;
        let upload = |gpu: &Gpu, index: usize| {
            let lane: &Lane = &self.lanes[index];
            // SAFETY: both streams are waited for while the frame is borrowed.
            unsafe { lane.sources[slot].upload_rows(gpu, lane.pitch, &frame.layout().planes()[index], frame.bytes()) }
        };
        let (luma, pitch) = (self.lanes[0].sources[slot].address(), self.lanes[0].pitch as i32);
        self.gpu.complete(|| {
            upload(&self.gpu, 0)?;
            // SAFETY: the taps lie inside this layout's luma, and their steps inside the working picture.
            unsafe {
                ShrinkJob { luma, working, across: self.across.job, down: self.down.job, pitch }.launch(&self.gpu)
            }?;
            consume()?;
            self.uploads.complete(|| (1..self.lanes.len()).try_for_each(|index| upload(&self.uploads, index)))
        })
    }

    fn expect_slot(&self, slot: usize) -> Result<()> {
        match self.lanes[0].sources.len() {
            slots if slot < slots => Ok(()),
            slots => Err(failed(format!("slot {slot} was asked for, but there are {slots}"))),
        }
    }
}

impl Pixels for GpuPixels {
    fn shrink(&mut self, slot: usize, frame: &FrameRef, working: &mut [f32]) -> Result<()> {
        // SAFETY: the buffer was made for the working picture, and `working` is borrowed until all has run.
        unsafe { self.take_in(slot, frame, self.working.address(), || self.working.download(&self.gpu, working)) }
    }

    fn warp(&mut self, slot: usize, _frame: &FrameRef, warp: &Warp, output: &mut FrameMut) -> Result<()> {
        output.expect(&self.layout)?;
        self.expect_slot(slot)?;
        self.pinned_cells.copy_from_slice(warp.cells());
        let (gpu, layout, bytes) = (&self.gpu, *output.layout(), std::ptr::from_mut(output.bytes_mut()));
        // SAFETY: the cells and the output are borrowed until the wait is over.
        gpu.complete(|| unsafe {
            self.cells.upload(gpu, &self.pinned_cells)?;
            // A copy to memory that is not pinned holds up the host, so all kernels come first.
            self.lanes.iter().try_for_each(|lane| lane.start_warp(gpu, slot, &self.cells))?;
            let mut planes = self.lanes.iter().zip(layout.planes());
            planes.try_for_each(|(lane, plane)| lane.warped.download_rows(gpu, lane.pitch, plane, bytes))
        })
    }
}

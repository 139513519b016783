//! Shrinking and warping on the GPU.
//!
//! Planes travel one by one, so that the CPU copies the next while the GPU works on the last. On the device they have
//! a pitch of their own, whatever the strides of the frames that come and go.

use super::kernels::{ShrinkAxis, ShrinkJob, WarpJob};
use super::memory::{DeviceBuffer, Staging};
use super::{Gpu, failed};
use crate::Result;
use crate::backend::taps::{ShrinkTaps, Taps};
use crate::backend::{Pixels, WORKING_SIZE};
use crate::frame::{FrameMut, FrameRef, Layout, Plane};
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
    incoming: Staging<u8>,
    /// One for each slot.
    sources: Vec<DeviceBuffer>,
    warped: DeviceBuffer,
    outgoing: Staging<u8>,
}

impl Lane {
    fn new(gpu: &Gpu, plane: Plane, slots: usize) -> Result<Self> {
        let pitch = plane.row_bytes().next_multiple_of(ROW_ALIGNMENT);
        let bytes = pitch * plane.height;
        Ok(Self {
            plane,
            pitch,
            incoming: Staging::new(gpu, bytes)?,
            sources: (0..slots).map(|_| DeviceBuffer::zeroed(gpu, bytes + SPARE_BYTES)).collect::<Result<_>>()?,
            warped: DeviceBuffer::zeroed(gpu, bytes)?,
            outgoing: Staging::new(gpu, bytes)?,
        })
    }

    fn upload<'a>(&mut self, gpu: &Gpu, slot: usize, rows: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        for (to, from) in self.incoming.host()?.chunks_mut(self.pitch).zip(rows) {
            to[..from.len()].copy_from_slice(from);
        }
        self.incoming.upload(gpu, &self.sources[slot])
    }

    fn start_warp(&mut self, gpu: &Gpu, slot: usize, cells: &DeviceBuffer) -> Result<()> {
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
        unsafe { job.launch(gpu, channels) }?;
        self.outgoing.download(gpu, &self.warped)
    }

    fn finish_warp<'a>(&mut self, rows: impl Iterator<Item = &'a mut [u8]>) -> Result<()> {
        for (from, to) in self.outgoing.host()?.chunks(self.pitch).zip(rows) {
            to.copy_from_slice(&from[..to.len()]);
        }
        Ok(())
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
    working_staging: Staging<f32>,
    cells: DeviceBuffer,
    cells_staging: Staging<Cell>,
    gpu: Gpu,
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
            working_staging: Staging::new(gpu, WORKING_SIZE)?,
            cells: DeviceBuffer::zeroed(gpu, CELLS * size_of::<Cell>())?,
            cells_staging: Staging::new(gpu, CELLS)?,
            gpu: gpu.clone(),
        })
    }

    pub(in crate::backend) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Uploads a frame into `slot` and shrinks it, without waiting. `consume` queues what reads the shrunk luma on the
    /// device; it comes before the chroma's upload, which only the warp needs.
    pub(in crate::backend) fn take_in(
        &mut self,
        slot: usize,
        frame: &FrameRef,
        consume: impl FnOnce(&Gpu, &DeviceBuffer) -> Result<()>,
    ) -> Result<()> {
        self.start_shrink(slot, frame)?;
        consume(&self.gpu, &self.working)?;
        self.upload_chroma(slot, frame)
    }

    fn start_shrink(&mut self, slot: usize, frame: &FrameRef) -> Result<()> {
        frame.expect(&self.layout)?;
        self.expect_slot(slot)?;
        let lane = &mut self.lanes[0];
        lane.upload(&self.gpu, slot, frame.rows(0))?;
        let job = ShrinkJob {
            luma: lane.sources[slot].address(),
            working: self.working.address(),
            across: self.across.job,
            down: self.down.job,
            pitch: lane.pitch as i32,
        };
        // SAFETY: the taps lie inside this layout's luma, and their steps inside the working picture.
        unsafe { job.launch(&self.gpu) }
    }

    fn upload_chroma(&mut self, slot: usize, frame: &FrameRef) -> Result<()> {
        let mut chroma = self.lanes.iter_mut().enumerate().skip(1);
        chroma.try_for_each(|(index, lane)| lane.upload(&self.gpu, slot, frame.rows(index)))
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
        self.start_shrink(slot, frame)?;
        self.working_staging.download(&self.gpu, &self.working)?;
        self.upload_chroma(slot, frame)?;
        working.copy_from_slice(self.working_staging.host()?);
        Ok(())
    }

    fn warp(&mut self, slot: usize, _frame: &FrameRef, warp: &Warp, output: &mut FrameMut) -> Result<()> {
        output.expect(&self.layout)?;
        self.expect_slot(slot)?;
        self.cells_staging.host()?.copy_from_slice(warp.cells());
        self.cells_staging.upload(&self.gpu, &self.cells)?;
        self.lanes.iter_mut().try_for_each(|lane| lane.start_warp(&self.gpu, slot, &self.cells))?;
        self.lanes.iter_mut().enumerate().try_for_each(|(index, lane)| lane.finish_warp(output.rows_mut(index)))
    }
}

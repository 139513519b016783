//! Writes a simulation to a folder. Files get their names only once all of them are whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use nalgebra::UnitQuaternion;
use tempfile::TempDir;

use super::{SimError, Simulation, View};
use crate::media::{Ratio, Video, Y4mWriter};
use crate::mesh;

/// Every file, in the order of [`Outputs`].
const FILES: [&str; 9] = [
    "options.json",
    "poses.csv",
    "background_shaky.npy",
    "background_stable.npy",
    "shaky.y4m",
    "stable.y4m",
    "flow.npy",
    "visible.npy",
    "moving.npy",
];

/// How much is written. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outputs {
    /// The options, the poses and the background's motion. Nothing is rendered.
    Trajectory,
    Videos,
    /// Also the dense flow and its masks.
    All,
}

impl Outputs {
    fn files(self) -> &'static [&'static str] {
        &FILES[..[4, 6, 9][self as usize]]
    }
}

/// Dropping it removes whatever is unfinished.
pub struct Recorder {
    folder: PathBuf,
    outputs: Outputs,
    staging: TempDir,
}

impl Recorder {
    /// Makes the folder if it is missing.
    pub fn new(folder: &Path, outputs: Outputs) -> Result<Self, SimError> {
        let stage = |()| tempfile::Builder::new().prefix(".evenkeel-").suffix(".part").tempdir_in(folder);
        let staging =
            fs::create_dir_all(folder).and_then(stage).map_err(|error| SimError::file("write", folder, error))?;
        Ok(Self { folder: folder.into(), outputs, staging })
    }

    /// The folder to remove if the process is about to end without running destructors.
    pub fn temporary_path(&self) -> &Path {
        self.staging.path()
    }

    /// Writes into a subfolder, or with `""` into the folder itself. `progress` is called after each frame.
    pub fn record(&self, simulation: &Simulation, subfolder: &str, progress: impl FnMut()) -> Result<(), SimError> {
        let (folder, names) = (self.folder.join(subfolder), self.outputs.files());
        if let Some(name) = FILES[names.len()..].iter().find(|name| folder.join(name).exists()) {
            let reason = format!("its {name} is from another run and would not match; remove it or use another folder");
            return Err(SimError::file("write", &folder, reason));
        }
        for target in names.iter().map(|name| folder.join(name)) {
            if fs::symlink_metadata(&target).is_ok_and(|old| !old.is_file() || old.permissions().readonly()) {
                return Err(SimError::file("replace", &target, "it is write-protected, or not a plain file"));
            }
        }
        let write = || {
            self.stage(simulation, progress)?;
            names.iter().try_for_each(|name| File::open(self.staging.path().join(name))?.sync_data())?;
            fs::create_dir_all(&folder)?;
            names.iter().try_for_each(|name| fs::rename(self.staging.path().join(name), folder.join(name)))
        };
        write().map_err(|error| SimError::file("write", &folder, error))
    }

    fn stage(&self, simulation: &Simulation, mut progress: impl FnMut()) -> io::Result<()> {
        let options = simulation.options();
        let create = |file: usize| File::create(self.staging.path().join(FILES[file]));
        let array = |file, kind, shape: &[usize]| npy(create(file)?, kind, &[&[options.frames], shape].concat());
        create(0)?.write_all((serde_json::to_string_pretty(options)? + "\n").as_bytes())?;

        let views = [View::Shaky, View::Stable];
        let mut poses = BufWriter::new(create(1)?);
        let columns =
            ["shaky", "stable"].map(|view| ["x", "y", "z", "qx", "qy", "qz", "qw"].map(|c| format!("{view}_{c}")));
        writeln!(poses, "frame,time,repeat,{}", columns.concat().join(","))?;
        let vertices = [mesh::ROWS, mesh::COLUMNS, 2];
        let mut backgrounds = [array(2, "<f4", &vertices)?, array(3, "<f4", &vertices)?];
        let video = Video::new(simulation.layout(), Ratio::near(options.fps));
        let mut videos = Vec::new();
        if self.outputs >= Outputs::Videos {
            videos = vec![Y4mWriter::new(create(4)?, &video)?, Y4mWriter::new(create(5)?, &video)?];
        }
        let [height, width] = [options.height, options.width];
        let mut dense = None;
        if self.outputs == Outputs::All {
            let mask = |file| array(file, "|b1", &[height, width]);
            dense = Some([array(6, "<f4", &[height, width, 2])?, mask(7)?, mask(8)?]);
        }

        for index in 0..options.frames {
            write!(
                poses,
                "{index},{},{}",
                simulation.time(index).as_secs_f64(),
                u8::from(simulation.is_repeat(index))
            )?;
            for (view, background) in views.into_iter().zip(&mut backgrounds) {
                let pose = simulation.pose(view, index);
                let turn = UnitQuaternion::from_rotation_matrix(&pose.rotation);
                pose.position.iter().chain(&turn.coords).try_for_each(|number| write!(poses, ",{number}"))?;
                background.write_all(bytemuck::cast_slice(&simulation.background(view, index)))?;
            }
            writeln!(poses)?;
            for (view, video) in views.into_iter().zip(&mut videos) {
                video.write(&simulation.render(view, index))?;
            }
            if let Some([vectors, visible, moving]) = &mut dense {
                let flow = simulation.flow(View::Shaky, index);
                vectors.write_all(bytemuck::cast_slice(&flow.vectors))?;
                visible.write_all(bytemuck::cast_slice(&flow.visible))?;
                moving.write_all(bytemuck::cast_slice(&flow.moving))?;
            }
            progress();
        }
        poses.flush()
    }
}

/// Starts a NumPy array file, format 1.0. The numbers follow in this machine's byte order, which is little-endian.
fn npy(mut file: File, kind: &str, shape: &[usize]) -> io::Result<File> {
    let shape: Vec<_> = shape.iter().map(usize::to_string).collect();
    let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({})}}", shape.join(", "));
    // The magic, the header's length (118) and the header fill 128 bytes.
    file.write_all(&[b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes()].concat())?;
    Ok(file)
}

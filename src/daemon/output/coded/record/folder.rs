//! One output's segments on the disk: their numbers, their quota, and which files are evenkeel's to delete.
//!
//! A segment's first packet is padding, which players skip, and holds the file's own name. Only a file with that mark
//! counts towards the quota or is ever deleted, so a stranger's file is safe, and so is a segment that was renamed.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::syncer::Syncer;
use crate::daemon::disk;

const PACKET: usize = 188;
/// Recording begins only with this much room, or a nearly full disk would collect scraps.
const LEAST_ROOM: u64 = 1_000_000;
/// Well within what FAT32 holds.
const LARGEST_SEGMENT: u64 = 2_000_000_000;

pub struct Folder {
    path: PathBuf,
    stem: String,
    quota: u64,
    last_number: u64,
    /// The number and size of each finished segment, oldest first, and the sum of the sizes.
    finished: VecDeque<(u64, u64)>,
    finished_bytes: u64,
    /// With its size.
    current: Option<(Arc<File>, u64)>,
    syncer: Syncer,
}

impl Folder {
    pub fn open(path: &Path, stem: &str, quota: u64) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let space = disk::space(path)?;
        if space.total > 0 && space.free < LEAST_ROOM {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        let (path, stem, finished, syncer) = (path.into(), stem.into(), VecDeque::new(), Syncer::new()?);
        let mut folder = Self { path, stem, quota, last_number: 0, finished, finished_bytes: 0, current: None, syncer };
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&folder.path)? {
            numbers.extend(entry?.file_name().to_str().and_then(|name| folder.number_of(name)));
        }
        numbers.sort_unstable();
        numbers.dedup();
        folder.last_number = numbers.last().copied().unwrap_or(0);
        numbers.retain(|&number| folder.is_marked(number));
        folder.finished = numbers.into_iter().map(|number| (number, 0)).collect();
        folder.measure();
        Ok(folder)
    }

    /// Segments are kept small beside the quota, so that deleting one loses little.
    pub fn is_segment_full(&self) -> bool {
        self.current.as_ref().is_some_and(|(_, size)| *size >= (self.quota / 8).min(LARGEST_SEGMENT))
    }

    pub fn begin_segment(&mut self, header: &[u8]) -> io::Result<()> {
        if let Some((file, size)) = self.current.take() {
            self.finished.push_back((self.last_number, size));
            self.finished_bytes += size;
            self.syncer.sync(file)?;
        }
        self.last_number = self.last_number.saturating_add(1);
        let (path, start) = (self.path_of(self.last_number), [&self.mark(self.last_number), header].concat());
        self.make_room(start.len() as u64)?;
        let mut file = Arc::new(File::create_new(&path)?);
        // Without its mark the file would stay for ever.
        file.write_all(&start).inspect_err(|_| _ = fs::remove_file(&path))?;
        self.current = Some((file.clone(), start.len() as u64));
        self.syncer.sync(file)?;
        // The name has to survive a power cut too.
        self.syncer.sync(File::open(&self.path)?.into())
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.make_room(bytes.len() as u64)?;
        let Some((file, size)) = &mut self.current else { return Ok(()) };
        *size += bytes.len() as u64;
        file.write_all(bytes)
    }

    /// Returns at once. False if the disk is still busy with earlier ones.
    pub fn begin_sync(&mut self) -> io::Result<bool> {
        let file = self.current.as_ref().filter(|_| self.syncer.is_idle());
        file.map_or(Ok(false), |(file, _)| self.syncer.sync(file.clone()).map(|()| true))
    }

    /// Returns when everything is on the disk.
    pub fn close(mut self) -> io::Result<()> {
        self.current.take().map_or(Ok(()), |(file, _)| self.syncer.sync(file)).and(self.syncer.finish())
    }

    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        let needed = bytes + self.current.as_ref().map_or(0, |current| current.1);
        if self.finished_bytes + needed <= self.quota {
            return Ok(());
        }
        // Someone may have taken segments away.
        self.measure();
        while self.finished_bytes + needed > self.quota {
            let too_small = || io::Error::other("the quota is too small for this bitrate");
            let (number, size) = self.finished.pop_front().ok_or_else(too_small)?;
            self.finished_bytes -= size;
            if self.is_marked(number) {
                fs::remove_file(self.path_of(number))?;
            }
        }
        Ok(())
    }

    fn measure(&mut self) {
        let sized = |&(number, _): &(u64, u64)| Some((number, self.path_of(number).symlink_metadata().ok()?.len()));
        self.finished = self.finished.iter().filter_map(sized).collect();
        self.finished_bytes = self.finished.iter().map(|segment| segment.1).sum();
    }

    fn name_of(&self, number: u64) -> String {
        format!("{}-{number:06}.ts", self.stem)
    }

    fn path_of(&self, number: u64) -> PathBuf {
        self.path.join(self.name_of(number))
    }

    fn number_of(&self, name: &str) -> Option<u64> {
        name.strip_prefix(&self.stem)?.strip_prefix('-')?.strip_suffix(".ts")?.parse().ok()
    }

    /// A null packet: the sync byte, the identifier 0x1fff, and the flag for a payload.
    fn mark(&self, number: u64) -> Vec<u8> {
        let mut packet = [&[0x47, 0x1f, 0xff, 0x10], &b"evenkeel "[..], self.name_of(number).as_bytes()].concat();
        packet.resize(PACKET, 0xff);
        packet
    }

    fn is_marked(&self, number: u64) -> bool {
        let (path, mut start) = (self.path_of(number), [0; PACKET]);
        path.symlink_metadata().is_ok_and(|about| about.is_file())
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start[..] == self.mark(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(path: &Path, segments: usize) {
        let mut folder = Folder::open(path, "a-raw", 3500).unwrap();
        for _ in 0..segments {
            folder.begin_segment(&[]).unwrap();
            folder.write(&[0; 1000 - PACKET]).unwrap();
        }
    }

    fn names(path: &Path) -> String {
        let mut names: Vec<_> = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names.join(" ".as_ref()).into_string().unwrap().replace("a-raw-00000", "").replace(".ts", "")
    }

    #[test]
    fn the_quota_deletes_the_oldest_of_its_own_segments_and_nothing_else() {
        let temporary = tempfile::tempdir().unwrap();
        let (path, file) = (temporary.path(), |number: u32| temporary.path().join(format!("a-raw-00000{number}.ts")));
        fs::write(file(1), [0x47; 5000]).unwrap();
        record(path, 3);
        assert_eq!(names(path), "1 2 3 4");
        fs::rename(file(2), file(0)).unwrap();
        fs::copy(file(3), path.join("keep")).unwrap();
        record(path, 3);
        assert_eq!(names(path), "0 1 5 6 7 keep");
    }

    #[test]
    fn what_changed_while_recording_is_not_deleted_unseen() {
        let temporary = tempfile::tempdir().unwrap();
        let path = temporary.path();
        record(path, 3);
        let mut folder = Folder::open(path, "a-raw", 3500).unwrap();
        folder.begin_segment(&[]).unwrap();
        fs::remove_file(folder.path_of(3)).unwrap();
        folder.write(&[0; 1000]).unwrap();
        assert_eq!(names(path), "1 2 4");
        fs::write(folder.path_of(1), [0; 1000]).unwrap();
        folder.write(&[0; 2000]).unwrap();
        assert_eq!(names(path), "1 4");
        assert!(folder.write(&[0; 1000]).unwrap_err().to_string().contains("quota is too small"));
    }
}

//! Where an output goes. A file gets its name only once it is whole.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};
use tempfile::NamedTempFile;

use super::STANDARD_STREAM;
use super::error::{Cause, Result};
use super::format::Format;

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// An output that is not yet written. Dropping it leaves nothing behind, and an older file of that name as it was.
pub struct Destination {
    path: PathBuf,
    kind: Kind,
    format: Format,
}

enum Kind {
    StandardOutput,
    /// A pipe, a device or an inherited descriptor, which must be written to and never replaced.
    InPlace,
    File {
        temporary: NamedTempFile,
        target: PathBuf,
    },
}

impl Destination {
    /// Prepares to write to `path`, or to standard output for `-`, unless that is `input` under any name. Never blocks.
    pub fn new(path: &Path, input: &Path) -> Result<Self> {
        let kind = Kind::new(path, input).map_err(|cause| cause.writing(path))?;
        let format = Format::of(path, matches!(kind, Kind::File { .. })).map_err(|cause| cause.writing(path))?;
        Ok(Self { path: path.into(), kind, format })
    }

    /// The same for a file that is no video, whatever its extension. It is written by [`Self::write_all`].
    pub fn for_bytes(path: &Path, input: &Path) -> Result<Self> {
        let kind = Kind::new(path, input).map_err(|cause| cause.writing(path))?;
        Ok(Self { path: path.into(), kind, format: Format::Y4m })
    }

    /// The same for a second output, which must not be this one under any name either.
    pub fn beside(&self, path: &Path, input: &Path) -> Result<Self> {
        let second = Self::for_bytes(path, input)?;
        let identity = |path| metadata(path, io::stdout().as_fd()).ok().map(|about| (about.dev(), about.ino()));
        let is_same_name = self.target().is_some() && self.target() == second.target();
        if is_same_name || identity(path).is_some() && identity(path) == identity(&self.path) {
            return Err(Cause::new("it is the same file as the output").writing(path));
        }
        Ok(second)
    }

    pub(super) fn format(&self) -> Format {
        self.format
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that this will create or replace, by its one true name. `None` for a stream or a device.
    pub fn target(&self) -> Option<PathBuf> {
        let Kind::File { target, .. } = &self.kind else { return None };
        Some(folder(target).canonicalize().ok()?.join(target.file_name()?))
    }

    /// The file to remove if the process is about to end without running destructors.
    pub fn temporary_path(&self) -> Option<&Path> {
        match &self.kind {
            Kind::File { temporary, .. } => Some(temporary.path()),
            _ => None,
        }
    }

    /// Writes an output that is already whole.
    pub fn write_all(self, bytes: &[u8]) -> Result<()> {
        let path = self.path.clone();
        let written = self.open().and_then(|mut file| Ok(io::Write::write_all(&mut file, bytes)?));
        written.and_then(|()| self.commit()).map_err(|cause| cause.writing(&path))
    }

    /// For a named pipe, this waits for its reader.
    pub(super) fn open(&self) -> Result<File, Cause> {
        let file = match &self.kind {
            Kind::StandardOutput => duplicate(io::stdout().as_fd())?,
            Kind::InPlace => OpenOptions::new().write(true).truncate(true).open(&self.path)?,
            Kind::File { temporary, .. } => temporary.as_file().try_clone()?,
        };
        if file.is_terminal() {
            return Err(Cause::new("it is a terminal; redirect it to a file or a pipe"));
        }
        enlarge_pipe(&file);
        Ok(file)
    }

    /// Has the disk start on what is written so far, so that [`Self::commit`] has little left to wait for.
    pub(super) fn start_saving(&self) {
        if let Kind::File { temporary, .. } = &self.kind {
            // SAFETY: the call takes no pointer, and the descriptor is open. `commit` reports any failure.
            unsafe { libc::sync_file_range(temporary.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
        }
    }

    /// Gives the finished file its name.
    pub(super) fn commit(self) -> Result<(), Cause> {
        if let Kind::File { temporary, target } = self.kind {
            // Otherwise a power cut could leave the name on the disk without the frames.
            temporary.as_file().sync_data()?;
            temporary.persist(target).map_err(|failure| failure.error)?;
        }
        Ok(())
    }
}

impl Kind {
    fn new(path: &Path, input: &Path) -> Result<Self, Cause> {
        let existing = match metadata(path, io::stdout().as_fd()) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            result => Some(result?),
        };
        if let (Some(output), Ok(input)) = (&existing, metadata(input, io::stdin().as_fd()))
            && (output.dev(), output.ino()) == (input.dev(), input.ino())
            // One socket may well carry both directions.
            && !output.file_type().is_socket()
        {
            return Err(Cause::new("it is the same file as the input"));
        }
        if path == Path::new(STANDARD_STREAM) {
            return Ok(Self::StandardOutput);
        }
        if existing.as_ref().is_some_and(Metadata::is_dir) || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(Cause::new("it is a directory"));
        }
        let Some(target) = follow_links(path)?.filter(|_| existing.as_ref().is_none_or(Metadata::is_file)) else {
            return Ok(Self::InPlace);
        };
        if existing.is_some() {
            // Renaming needs no right to the old file, but a write-protected one is to stay.
            OpenOptions::new().write(true).open(&target)?;
        }
        let mode = existing.as_ref().map_or(0o666, |old| old.mode() & 0o777);
        let create = |path: &Path| OpenOptions::new().read(true).write(true).create_new(true).mode(mode).open(path);
        let temporary =
            tempfile::Builder::new().prefix(".evenkeel-").suffix(".part").make_in(folder(&target), create)?;
        if let Some(old) = existing {
            // Best effort: only root may give a file away, and FAT has no modes. The umask has already narrowed `mode`.
            let _ = fchown(temporary.as_file(), None, Some(old.gid()));
            let _ = fchown(temporary.as_file(), Some(old.uid()), None);
            let _ = temporary.as_file().set_permissions(Permissions::from_mode(mode));
        }
        Ok(Self::File { temporary, target })
    }
}

/// The name that writing to `path` would create or replace. `None` for a descriptor's link, such as /dev/stdout.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_path_buf();
    for _ in 0..MAX_LINKS {
        if !path.is_symlink() {
            break;
        }
        if folder(&path).canonicalize()?.starts_with("/proc") {
            return Ok(None);
        }
        path = folder(&path).join(fs::read_link(&path)?);
    }
    Ok(Some(path))
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn metadata(path: &Path, standard: BorrowedFd) -> io::Result<Metadata> {
    if path == Path::new(STANDARD_STREAM) { duplicate(standard)?.metadata() } else { fs::metadata(path) }
}

/// A standard stream as a plain file, since the standard library's handles buffer and lock.
pub(super) fn duplicate(standard: BorrowedFd) -> io::Result<File> {
    Ok(standard.try_clone_to_owned()?.into())
}

/// If `file` is a pipe, makes it hold a megabyte, so that a frame crosses it in a few turns and not in fifty.
pub(super) fn enlarge_pipe(file: &File) {
    // On anything else it fails and changes nothing.
    let _ = fcntl(file, FcntlArg::F_SETPIPE_SZ(1 << 20));
}

//! Keeps what is slow to make, engines and compiled kernels, from one start to the next.
//!
//! A file is named for the hash of all that its content depends on, and begins with a checksum. It appears whole or
//! not at all, so several processes can share the folder.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::Result;

type Hash = [u8; 32];

/// A folder of things that can be made again. Without a folder, or with one that can't be written, they are made at
/// every start.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()) }
    }

    /// systemd's `CACHE_DIRECTORY`, or else `evenkeel` in the user's cache folder.
    pub fn from_environment() -> Self {
        // systemd joins several folders with colons.
        let variable = |name| std::env::split_paths(&std::env::var_os(name)?).next().filter(|path| path.is_absolute());
        let users = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        Self { folder: variable("CACHE_DIRECTORY").or_else(|| Some(users()?.join("evenkeel"))) }
    }

    /// The folder, once a file has been made in it.
    pub fn writable(&self) -> io::Result<&Path> {
        let folder =
            self.folder.as_deref().ok_or_else(|| io::Error::other("neither CACHE_DIRECTORY nor HOME is set"))?;
        new_file(folder).map(|_| folder)
    }

    /// Loads the bytes kept for `key`. If there are none, or they are damaged, or `load` refuses them, builds anew.
    pub fn get<T>(
        &self,
        name: &str,
        key: &[&[u8]],
        build: impl FnOnce() -> Result<Vec<u8>>,
        load: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let Some(folder) = &self.folder else { return load(&build()?) };
        let key = hash(key);
        let short: String = key[..12].iter().map(|byte| format!("{byte:02x}")).collect();
        let path = folder.join(format!("{name}-{short}.bin"));
        match read(&path, &key).and_then(|bytes| load(&bytes).map_err(io::Error::other)) {
            Ok(loaded) => return Ok(loaded),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            Err(error) => tracing::warn!("rebuilding {}: {error}", path.display()),
        }
        let bytes = build()?;
        if let Err(error) = write(folder, &path, &key, &bytes) {
            tracing::warn!("cannot keep {}, so the next start builds it again: {error}", path.display());
        }
        load(&bytes)
    }
}

/// Lengths are hashed too, so that moving a byte from one part to the next changes the result.
fn hash(parts: &[&[u8]]) -> Hash {
    let add = |hasher: Sha256, part: &&[u8]| hasher.chain_update((part.len() as u64).to_le_bytes()).chain_update(part);
    parts.iter().fold(Sha256::new(), add).finalize().into()
}

fn read(path: &Path, key: &Hash) -> io::Result<Vec<u8>> {
    let file = fs::read(path)?;
    match file.split_first_chunk() {
        Some((checksum, bytes)) if *checksum == hash(&[key, bytes]) => Ok(bytes.to_vec()),
        _ => Err(io::Error::other("it is damaged")),
    }
}

fn new_file(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    // The files are code that will run, so nobody else may write here.
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    tempfile::NamedTempFile::new_in(folder)
}

fn write(folder: &Path, path: &Path, key: &Hash, bytes: &[u8]) -> io::Result<()> {
    let mut file = new_file(folder)?;
    file.write_all(&hash(&[key, bytes]))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // Only now does the name outlast a power cut.
    fs::File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::Error;

    /// Whether `get` had to build.
    fn builds(cache: &Cache, key: &[&[u8]]) -> bool {
        let built = Cell::new(false);
        let build = || {
            built.set(true);
            Ok(b"content".to_vec())
        };
        assert_eq!(cache.get("thing", key, build, |bytes| Ok(bytes.to_vec())).unwrap(), b"content");
        built.get()
    }

    #[test]
    fn each_key_is_built_once() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().join("not/there/yet"));
        let keys: [&[&[u8]]; 3] = [&[b"ab", b"c"], &[b"a", b"bc"], &[b"ab", b"d"]];
        assert!(keys.iter().all(|key| builds(&cache, key)));
        assert!(!keys.iter().any(|key| builds(&cache, key)));
    }

    #[test]
    fn any_flipped_bit_or_cut_is_noticed_and_mended() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path());
        builds(&cache, &[]);
        let path = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
        let whole = fs::read(&path).unwrap();
        for index in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[index] ^= 1 << (index % 8);
            for damaged in [&flipped, &whole[..index]] {
                fs::write(&path, damaged).unwrap();
                assert!(builds(&cache, &[]));
                assert_eq!(fs::read(&path).unwrap(), whole);
            }
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_sound_file_that_will_not_load_is_rebuilt() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path());
        builds(&cache, &[]);
        let load = |bytes: &[u8]| if bytes == b"new" { Ok(()) } else { Err(Error::Frame("stale".into())) };
        cache.get("thing", &[], || Ok(b"new".to_vec()), load).unwrap();
        cache.get("thing", &[], || unreachable!("it was kept"), load).unwrap();
    }

    #[test]
    fn a_folder_that_cannot_be_made_costs_only_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = Cache::new(file.path().join("cache"));
        assert!(builds(&cache, &[]) && builds(&cache, &[]));
    }
}

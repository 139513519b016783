//! Finds a camera's node, whatever number the kernel has given it this time.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::daemon::config::Place;

const CLASS: &str = "/sys/class/video4linux";

/// A video node, as sysfs describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub path: PathBuf,
    pub name: String,
    pub serial: Option<String>,
    pub port: Option<String>,
    identity: Identity,
}

/// What stays when a camera is plugged in again where it was: its device, its name and the node's index in it.
type Identity = (PathBuf, String, Option<u32>);

/// The camera that each numbered path named when it was first opened. Shared by a daemon's cameras, so that none takes
/// another's when their numbers are swapped.
#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<HashMap<PathBuf, Identity>>>);

/// Every video node. The nodes of one device are together, in its own order.
pub fn list() -> Vec<Listed> {
    list_in(Path::new(CLASS))
}

fn list_in(class: &Path) -> Vec<Listed> {
    let read = |folder: &Path, file| std::fs::read_to_string(folder.join(file)).ok().map(|text| text.trim().to_owned());
    let describe = |entry: io::Result<std::fs::DirEntry>| {
        let folder = entry.ok()?.path().canonicalize().ok()?;
        let node = folder.file_name()?.to_str().filter(|node| node.starts_with("video"))?;
        let usb = folder.ancestors().find(|folder| folder.join("idVendor").exists());
        let (name, index) = (read(&folder, "name")?, read(&folder, "index").and_then(|index| index.parse().ok()));
        Some(Listed {
            path: Path::new("/dev").join(node),
            serial: usb.and_then(|usb| read(usb, "serial")),
            port: usb.and_then(|usb| Some(usb.file_name()?.to_str()?.into())),
            identity: (folder.parent()?.into(), name.clone(), index),
            name,
        })
    };
    let mut nodes: Vec<_> = class.read_dir().into_iter().flatten().filter_map(describe).collect();
    nodes.sort_by_key(|node| (node.identity.0.clone(), node.identity.2, node.path.clone()));
    nodes
}

/// The nodes to try, of which there is at least one.
pub fn find(place: &Place, claims: &Claims) -> io::Result<Vec<PathBuf>> {
    find_among(place, &list(), claims)
}

fn find_among(place: &Place, nodes: &[Listed], claims: &Claims) -> io::Result<Vec<PathBuf>> {
    let found: Vec<_> = match place {
        Place::Path(path) => return follow(path, nodes, claims).map(|path| vec![path]),
        Place::Serial(serial) => nodes.iter().filter(|node| node.serial.as_ref() == Some(serial)).collect(),
        Place::Port(port) => nodes.iter().filter(|node| node.port.as_ref() == Some(port)).collect(),
    };
    let Some(first) = found.first() else {
        let message = format!("no such camera is plugged in; USB has [{}]", on_usb(nodes.iter()));
        return Err(io::Error::new(ErrorKind::NotFound, message));
    };
    if found.iter().any(|node| node.port != first.port) {
        let cameras = on_usb(found.into_iter());
        return Err(io::Error::other(format!("several cameras have this serial number; name a port: [{cameras}]")));
    }
    Ok(found.iter().map(|node| node.path.clone()).collect())
}

/// Where the camera that `path` first named is now. If it is nowhere, whichever unclaimed camera has the path.
fn follow(path: &Path, nodes: &[Listed], claims: &Claims) -> io::Result<PathBuf> {
    let mut claims = claims.0.lock();
    let own = nodes.iter().filter(|node| claims.get(path) == Some(&node.identity));
    if let Some(node) = own.min_by_key(|node| node.path != path) {
        return Ok(node.path.clone());
    }
    if let Some(node) = nodes.iter().find(|node| node.path == path) {
        // Virtual devices may all look alike.
        let is_unique = nodes.iter().filter(|other| other.identity == node.identity).count() == 1;
        if is_unique && claims.values().any(|claimed| *claimed == node.identity) {
            return Err(io::Error::new(ErrorKind::NotFound, "it is unplugged, and another camera has its number"));
        }
        claims.extend(is_unique.then(|| (path.into(), node.identity.clone())));
    }
    Ok(path.into())
}

fn on_usb<'a>(nodes: impl Iterator<Item = &'a Listed>) -> String {
    let describe = |node: &Listed| {
        let serial = node.serial.as_ref().map(|serial| format!(" or serial:{}", serial.escape_debug()));
        Some(format!("usb:{}{}", node.port.as_ref()?, serial.unwrap_or_default()))
    };
    let mut cameras: Vec<_> = nodes.filter_map(describe).collect();
    cameras.dedup();
    cameras.join(", ")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The nodes of UVC cameras behind a hub, from the tree that the kernel makes: a port, a serial number and the
    /// number of the video node, which a metadata node follows.
    fn plugged(root: &Path, cameras: &[(&str, &str, u32)]) -> Vec<Listed> {
        let _ = fs::remove_dir_all(root);
        let (class, hub) = (root.join("class"), root.join("devices/usb1/1-2"));
        fs::create_dir_all(&class).unwrap();
        for (&(port, serial, number), index) in cameras.iter().flat_map(|camera| [(camera, 1), (camera, 0)]) {
            let (device, node) = (hub.join(port), format!("video{}", number + index));
            let folder = device.join(format!("{port}:1.0/video4linux/{node}"));
            fs::create_dir_all(&folder).unwrap();
            let files = [(&hub, "idVendor", "1"), (&hub, "serial", "hub"), (&device, "idVendor", "2")];
            let more =
                [(&device, "serial", serial), (&folder, "name", "Camera"), (&folder, "index", &index.to_string())];
            for (folder, file, text) in files.into_iter().chain(more) {
                fs::write(folder.join(file), format!("{text}\n")).unwrap();
            }
            std::os::unix::fs::symlink(&folder, class.join(node)).unwrap();
        }
        list_in(&class)
    }

    fn first(place: &Place, nodes: &[Listed], claims: &Claims) -> String {
        find_among(place, nodes, claims).map_or_else(|error| error.to_string(), |paths| paths[0].display().to_string())
    }

    #[test]
    fn a_serial_number_or_a_port_names_the_video_node() {
        let folder = tempfile::tempdir().unwrap();
        let nodes = plugged(folder.path(), &[("1-2.1", "A", 9), ("1-2.2", "0001", 0), ("1-2.3", "0001", 2)]);
        let find = |place| first(&place, &nodes, &Claims::default());
        assert_eq!(find(Place::Serial("A".into())), "/dev/video9");
        assert_eq!(find(Place::port("1-2.3").unwrap()), "/dev/video2");
        assert!(find(Place::Serial("0001".into())).ends_with("[usb:1-2.2 or serial:0001, usb:1-2.3 or serial:0001]"));
        assert!(find(Place::Serial("hub".into())).contains("plugged in; USB has [usb:1-2.1 or serial:A, "));
    }

    #[test]
    fn two_cameras_that_swap_numbers_keep_their_places() {
        let (folder, claims) = (tempfile::tempdir().unwrap(), Claims::default());
        let places = ["/dev/video0", "/dev/video2"].map(|path| Place::Path(path.into()));
        let find = |cameras| places.each_ref().map(|place| first(place, &plugged(folder.path(), cameras), &claims));
        assert_eq!(find(&[("1-2.1", "", 0), ("1-2.2", "", 2)]), ["/dev/video0", "/dev/video2"]);
        assert_eq!(find(&[("1-2.2", "", 0)]), ["it is unplugged, and another camera has its number", "/dev/video0"]);
        assert_eq!(find(&[("1-2.2", "", 0), ("1-2.1", "", 2)]), ["/dev/video2", "/dev/video0"]);
        assert_eq!(find(&[("1-2.4", "", 0), ("1-2.2", "", 2)]), ["/dev/video0", "/dev/video2"], "moved to a new port");
    }
}

//! The Rust side of shim/tensorrt.cpp: finds the shim that fits the installed TensorRT, and owns what it hands out.

use std::ffi::{c_char, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys::CUstream;

use super::failed;
use crate::backend::library::{Library, one_line};
use crate::{Error, Result};

/// The version of the shim's interface that this file describes.
const INTERFACE: i32 = 1;
/// The families of TensorRT that there can be a shim for, in the order in which they are tried.
const FAMILIES: [&str; 4] = ["11", "10", "8", "rtx"];

/// What an engine is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The GPU at hand.
    Current,
    /// TensorRT-RTX's default range of GPUs. Building for it needs none of them.
    Portable,
}

/// Everything that is asked of the builder, and so part of an engine's key in the cache.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub target: Target,
    pub workspace_bytes: u64,
}

#[repr(C)]
struct RawOptions {
    workspace_bytes: u64,
    portable: bool,
    caller: *mut c_void,
    cancelled: unsafe extern "C" fn(*mut c_void) -> bool,
    take_plan: unsafe extern "C" fn(*mut c_void, *const u8, usize),
}

#[repr(C)]
struct RawTensor {
    name: *const c_char,
    values: u64,
    is_input: bool,
}

type Log = unsafe extern "C" fn(i32, *const c_char);

/// A loaded TensorRT.
#[derive(Clone, Copy)]
pub struct TensorRt {
    family: &'static str,
    version: i32,
    error: unsafe extern "C" fn() -> *const c_char,
    build: unsafe extern "C" fn(*const u8, usize, *const RawOptions) -> bool,
    load: unsafe extern "C" fn(*const u8, usize, *mut i32) -> *mut c_void,
    describe: unsafe extern "C" fn(*const c_void, i32, *mut RawTensor) -> bool,
    enqueue: unsafe extern "C" fn(*mut c_void, *const u64, CUstream) -> bool,
    free: unsafe extern "C" fn(*mut c_void),
}

impl TensorRt {
    /// The first TensorRT that is installed and has a shim.
    pub fn find() -> Result<Self> {
        let (folders, mut reasons, mut without_shim) = (shim_folders(), Vec::new(), Vec::new());
        for family in FAMILIES {
            let file = format!("libevenkeel-tensorrt-{family}.so");
            let path = folders.iter().map(|folder| folder.join(&file)).find(|path| path.exists());
            match path.map(|path| Self::open(family, &path)) {
                Some(Ok(tensorrt)) => return Ok(tensorrt),
                Some(Err(reason)) => reasons.push(reason.replace(" cannot open shared object file:", "")),
                None => without_shim.push(family),
            }
        }
        if !without_shim.is_empty() {
            let folders: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
            let (families, folders) = (without_shim.join(", "), folders.join(" or "));
            reasons.push(format!("no shim for TensorRT {families} is in {folders} (see `make shims`)"));
        }
        Err(Error::Unavailable { backend: "tensorrt", reason: reasons.join("; ") })
    }

    fn open(family: &'static str, path: &Path) -> Result<Self, String> {
        // SAFETY: the types are those of shim/tensorrt.cpp, which refuses any other version of the interface.
        unsafe {
            let library = Library::open(path)?;
            let error: unsafe extern "C" fn() -> *const c_char = library.function("evenkeel_error")?;
            let open: unsafe extern "C" fn(i32, Log, *mut i32) -> bool = library.function("evenkeel_open")?;
            let mut version = 0;
            if !open(INTERFACE, log, &mut version) {
                return Err(one_line(error()));
            }
            Ok(Self {
                family,
                version,
                error,
                build: library.function("evenkeel_build")?,
                load: library.function("evenkeel_load")?,
                describe: library.function("evenkeel_describe")?,
                enqueue: library.function("evenkeel_enqueue")?,
                free: library.function("evenkeel_free")?,
            })
        }
    }

    /// What this TensorRT can build for, best first.
    pub fn targets(&self) -> &'static [Target] {
        if self.family == "rtx" { &[Target::Current, Target::Portable] } else { &[Target::Current] }
    }

    /// Turns an ONNX file into a plan, in true FP32. Setting `cancel` ends the build early, except in TensorRT 8.
    pub fn build(&self, onnx: &[u8], options: Options, cancel: &AtomicBool) -> Result<Vec<u8>> {
        struct Caller<'a> {
            cancel: &'a AtomicBool,
            plan: std::sync::OnceLock<Vec<u8>>,
        }
        unsafe extern "C" fn cancelled(caller: *mut c_void) -> bool {
            // SAFETY: it is the `Caller` below, which outlives the build.
            unsafe { &*caller.cast::<Caller>() }.cancel.load(Ordering::Relaxed)
        }
        unsafe extern "C" fn take_plan(caller: *mut c_void, plan: *const u8, size: usize) {
            // SAFETY: as above, and the plan lives for the length of this call.
            unsafe { (*caller.cast::<Caller>()).plan.get_or_init(|| std::slice::from_raw_parts(plan, size).to_vec()) };
        }
        let caller = Caller { cancel, plan: Default::default() };
        let options = RawOptions {
            workspace_bytes: options.workspace_bytes,
            portable: options.target == Target::Portable,
            caller: std::ptr::from_ref(&caller).cast_mut().cast(),
            cancelled,
            take_plan,
        };
        // SAFETY: all that the pointers reach outlives the call.
        self.check(unsafe { (self.build)(onnx.as_ptr(), onnx.len(), &options) })?;
        caller.plan.into_inner().ok_or_else(|| failed("the builder gave no plan"))
    }

    /// Loads a plan that [`Self::build`] made, onto the device whose context is current.
    pub(super) fn load(&self, plan: &[u8]) -> Result<Loaded> {
        let mut count = 0;
        // SAFETY: TensorRT copies what it needs of the plan.
        let handle = NonNull::new(unsafe { (self.load)(plan.as_ptr(), plan.len(), &mut count) });
        let mut loaded = Loaded { handle: handle.ok_or_else(|| self.last_error())?, tensorrt: *self, tensors: vec![] };
        for index in 0..count {
            let mut raw = RawTensor { name: c"".as_ptr(), values: 0, is_input: false };
            // SAFETY: the engine is alive, and with it the tensor's name.
            let name = unsafe {
                self.check((self.describe)(loaded.handle.as_ptr(), index, &mut raw))?;
                std::ffi::CStr::from_ptr(raw.name).to_string_lossy().into_owned()
            };
            loaded.tensors.push(Tensor { name, values: raw.values as usize, is_input: raw.is_input });
        }
        Ok(loaded)
    }

    fn check(&self, succeeded: bool) -> Result<()> {
        if succeeded { Ok(()) } else { Err(self.last_error()) }
    }

    fn last_error(&self) -> Error {
        // SAFETY: the shim gives this thread's own string, which lasts until its next call.
        failed(unsafe { one_line((self.error)()) })
    }
}

impl fmt::Display for TensorRt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.family == "rtx" { "TensorRT-RTX" } else { "TensorRT" };
        let unit = if self.family == "8" { 1000 } else { 10000 };
        write!(f, "{name} {}.{}.{}", self.version / unit, self.version % unit / 100, self.version % 100)
    }
}

/// The folder that the user names, or else the program's own and the `lib/evenkeel` that belongs to it.
fn shim_folders() -> Vec<PathBuf> {
    if let Some(folder) = std::env::var_os("EVENKEEL_SHIMS").filter(|folder| !folder.is_empty()) {
        return vec![folder.into()];
    }
    let program = std::env::current_exe().unwrap_or_default();
    let folders = program.ancestors().skip(1).zip(["", "lib/evenkeel"]);
    folders.map(|(folder, below)| folder.join(below)).collect()
}

/// What TensorRT says is detail: an error also comes back from the call that met it.
unsafe extern "C" fn log(severity: i32, message: *const c_char) {
    const WARNING: i32 = 2;
    // SAFETY: the shim passes on TensorRT's string, and never a null.
    let message = || unsafe { one_line(message) };
    if severity <= WARNING {
        tracing::debug!("TensorRT: {}", message());
    } else {
        tracing::trace!("TensorRT: {}", message());
    }
}

/// An input or output of an engine: FP32, of a fixed size.
pub(super) struct Tensor {
    pub name: String,
    pub values: usize,
    pub is_input: bool,
}

/// An engine with its execution context.
pub(super) struct Loaded {
    handle: NonNull<c_void>,
    tensorrt: TensorRt,
    pub tensors: Vec<Tensor>,
}

// SAFETY: TensorRT's objects may be used from any thread, one thread at a time.
unsafe impl Send for Loaded {}

impl Loaded {
    /// Queues one run.
    ///
    /// # Safety
    /// There must be one address for each tensor, of a device buffer that fits it. The buffers and `self` must live
    /// until the run is over.
    pub unsafe fn enqueue(&mut self, addresses: &[u64], stream: CUstream) -> Result<()> {
        // SAFETY: passed on to the caller.
        self.tensorrt.check(unsafe { (self.tensorrt.enqueue)(self.handle.as_ptr(), addresses.as_ptr(), stream) })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: this owns the engine, and whoever queued a run has waited for it.
        unsafe { (self.tensorrt.free)(self.handle.as_ptr()) }
    }
}

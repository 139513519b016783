//! Compiles the kernels for the GPU at hand. cudarc's loader knows neither CUDA 11's name for NVRTC nor CUDA 13's, so
//! the few calls are bound here.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use super::{failed, unavailable};
use crate::Result;
use crate::backend::library::{Library, one_line};

/// Every kernel, as one translation unit.
pub const SOURCE: &str = concat!(
    "#line 1 \"shrink.cu\"\n",
    include_str!("../../../kernels/shrink.cu"),
    "#line 1 \"warp.cu\"\n",
    include_str!("../../../kernels/warp.cu")
);

/// The library of each major version of CUDA, newest first. From 11.2 to 11.8 the name stays the same.
const FILES: [(i32, &str); 3] = [(13, "libnvrtc.so.13"), (12, "libnvrtc.so.12"), (11, "libnvrtc.so.11.2")];
/// Wherever the system's loader looks, then the toolkit's own place, of which it is not always told.
const FOLDERS: [&str; 2] = ["", "/usr/local/cuda/lib64"];

type Status = c_int;
type Program = *mut c_void;
type Texts = *const *const c_char;

/// The two calls that fetch one of a program's products: its size, then its bytes.
type Product =
    (unsafe extern "C" fn(Program, *mut usize) -> Status, unsafe extern "C" fn(Program, *mut c_char) -> Status);

/// NVIDIA's run-time compiler. It needs no driver or GPU.
pub struct Nvrtc {
    /// Major and minor.
    pub version: (i32, i32),
    architectures: Vec<i32>,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> Status,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> Status,
    destroy: unsafe extern "C" fn(*mut Program) -> Status,
    describe: unsafe extern "C" fn(Status) -> *const c_char,
    log: Product,
    cubin: Product,
    ptx: Product,
}

impl Nvrtc {
    /// The newest NVRTC that can compile for `architecture`, and whose code a driver for CUDA `major` can load.
    pub fn find(major: i32, architecture: i32) -> Result<Self> {
        let files = FILES.iter().filter(|&&(version, _)| version <= major).map(|(_, file)| file);
        let paths = files.flat_map(|file| FOLDERS.map(|folder| Path::new(folder).join(file)));
        let mut found = paths.filter_map(|path| Self::open(&path).inspect_err(|why| tracing::debug!("{why}")).ok());
        found.find(|nvrtc| nvrtc.target(architecture).is_some()).ok_or_else(|| {
            unavailable(format!("no NVRTC for CUDA {major} and sm_{architecture} was found: install cuda-nvrtc"))
        })
    }

    fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: the types are those of nvrtc.h, where all of these have been since CUDA 11.2. The list of
        // architectures has the length that NVRTC asked for.
        unsafe {
            let library = Library::open(path)?;
            let version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status = library.function("nvrtcVersion")?;
            let count: unsafe extern "C" fn(*mut c_int) -> Status = library.function("nvrtcGetNumSupportedArchs")?;
            let list: unsafe extern "C" fn(*mut c_int) -> Status = library.function("nvrtcGetSupportedArchs")?;
            let product = |name: &str| -> Result<Product, String> {
                Ok((library.function(&format!("nvrtcGet{name}Size"))?, library.function(&format!("nvrtcGet{name}"))?))
            };
            let (mut major, mut minor, mut length) = (0, 0, 0);
            let answered = version(&mut major, &mut minor) == 0 && count(&mut length) == 0;
            let mut architectures = vec![0; length.max(0) as usize];
            if !answered || list(architectures.as_mut_ptr()) != 0 {
                return Err(format!("{} does not say what it supports", path.display()));
            }
            Ok(Self {
                version: (major, minor),
                architectures,
                create: library.function("nvrtcCreateProgram")?,
                compile: library.function("nvrtcCompileProgram")?,
                destroy: library.function("nvrtcDestroyProgram")?,
                describe: library.function("nvrtcGetErrorString")?,
                log: product("ProgramLog")?,
                cubin: product("CUBIN")?,
                ptx: product("PTX")?,
            })
        }
    }

    /// Machine code where NVRTC knows the GPU: unlike PTX, it loads on a driver of an older minor version. For a GPU
    /// that is newer than NVRTC, PTX, which the driver translates.
    fn target(&self, architecture: i32) -> Option<(String, Product)> {
        let known = self.architectures.iter().copied().filter(|&known| known <= architecture).max()?;
        let (kind, product) = if known == architecture { ("sm", self.cubin) } else { ("compute", self.ptx) };
        Some((format!("--gpu-architecture={kind}_{known}"), product))
    }

    /// A module that the driver can load on a GPU of `architecture`. PTX ends in a zero byte.
    pub fn compile(&self, source: &str, architecture: i32) -> Result<Vec<u8>> {
        let text = |text: &str| CString::new(text).map_err(|error| failed(error.to_string()));
        let too_old = || failed(format!("NVRTC {} cannot compile for sm_{architecture}", self.version.0));
        let (target, product) = self.target(architecture).ok_or_else(too_old)?;
        let (source, target) = (text(source)?, text(&target)?);
        // The stack limit is the whole process's, and not NVRTC's to change. `--generate-line-info` must stay out: for
        // sm_90 it sends NVRTC 11.8 into an endless recursion.
        let options = [target.as_c_str(), c"--std=c++14", c"--modify-stack-limit=false"].map(CStr::as_ptr);
        let mut program = null_mut();
        // SAFETY: the strings outlive the calls, and the program is used only between its creation and its end.
        unsafe {
            self.check((self.create)(&mut program, source.as_ptr(), c"kernels.cu".as_ptr(), 0, null(), null()))?;
            let result = match (self.compile)(program, options.len() as c_int, options.as_ptr()) {
                0 => self.fetch(program, product),
                status => self.fetch(program, self.log).and_then(|mut log| {
                    log.push(0);
                    let (status, log) = (one_line((self.describe)(status)), one_line(log.as_ptr().cast()));
                    Err(failed(format!("cannot compile the kernels: {status}: {log}")))
                }),
            };
            (self.destroy)(&mut program);
            result
        }
    }

    /// # Safety
    /// `program` must be alive.
    unsafe fn fetch(&self, program: Program, (size, bytes): Product) -> Result<Vec<u8>> {
        let mut length = 0;
        // SAFETY: the buffer has the length that NVRTC asked for.
        unsafe {
            self.check(size(program, &mut length))?;
            let mut buffer = vec![0u8; length];
            self.check(bytes(program, buffer.as_mut_ptr().cast()))?;
            Ok(buffer)
        }
    }

    fn check(&self, status: Status) -> Result<()> {
        match status {
            0 => Ok(()),
            // SAFETY: NVRTC has a static string for every status.
            _ => Err(failed(unsafe { one_line((self.describe)(status)) })),
        }
    }
}

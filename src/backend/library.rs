//! Shared libraries that are loaded at run time, so that the binary starts without them.

use std::ffi::{CStr, c_char};
use std::path::Path;

/// A library that stays loaded until the process ends: NVIDIA's start threads and register exit handlers.
#[derive(Clone, Copy)]
pub struct Library(&'static libloading::Library);

impl Library {
    /// A bare file name is looked for where the system's loader looks.
    ///
    /// # Safety
    /// The library's initializers run.
    pub unsafe fn open(file: &Path) -> Result<Self, String> {
        // SAFETY: passed on to the caller.
        let library = unsafe { libloading::Library::new(file) }.map_err(reason)?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    /// # Safety
    /// `F` must be the function's true type.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F, String> {
        // SAFETY: the type is the caller's promise, and the library is never unloaded.
        unsafe { self.0.get(name) }.map(|symbol| *symbol).map_err(reason)
    }
}

/// The loader's own words, which name the file and what is missing.
fn reason(error: libloading::Error) -> String {
    std::error::Error::source(&error).unwrap_or(&error).to_string()
}

/// A C library's message, on one line.
///
/// # Safety
/// `text` must point to a string that ends in a zero byte.
pub unsafe fn one_line(text: *const c_char) -> String {
    // SAFETY: passed on to the caller.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().split_whitespace().collect::<Vec<_>>().join(" ")
}

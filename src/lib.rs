//! A live video stabilizer: a frame goes in, and the same frame comes out steadied.

pub mod backend;
pub mod daemon;
mod error;
pub mod eval;
pub mod flow;
pub mod frame;
pub mod geometry;
pub mod machine;
pub mod media;
pub mod mesh;
pub mod models;
pub mod sim;
pub mod stabilizer;

pub use backend::BackendKind;
pub use error::{Error, Result};
pub use frame::{Frame, Layout, PixelFormat};
pub use geometry::Geometry;
pub use stabilizer::{Mask, Mode, Settings, Stabilizer};

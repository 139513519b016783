//! What the daemon does to a picture besides steadying it.

pub mod caption;
mod convert;
mod scale;

pub use self::convert::Converter;
pub use self::scale::{Scaler, fit};

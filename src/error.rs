//! What can go wrong between a frame going in and coming out.

/// An error of the stabilizer or one of its back ends. Each prints as one line that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{name} is {value}, but must be from {min} to {max}")]
    Setting { name: &'static str, value: f64, min: f64, max: f64 },
    #[error("{0}")]
    Frame(String),
    #[error("the {network} network: {reason}")]
    Network { network: &'static str, reason: String },
    #[error("the {backend} back end: {reason}")]
    Backend { backend: &'static str, reason: String },
    #[error("the {backend} back end is not available: {reason}")]
    Unavailable { backend: &'static str, reason: String },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Fails, with the value and the limits, if a setting is out of its range.
pub(crate) fn within(name: &'static str, value: f64, range: std::ops::RangeInclusive<f64>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::Setting { name, value, min: *range.start(), max: *range.end() })
}

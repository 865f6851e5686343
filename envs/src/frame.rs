//! A picture of an env.

use crate::EnvError;

/// One frame of a recording.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Frame {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// The red, green and blue of each pixel, row by row from the top.
    pub pixels: Vec<u8>,
    /// The rate at which to show one frame for each step.
    pub frames_per_second: f64,
}

impl Frame {
    /// Fails unless there are three bytes for each pixel, and the rate is above zero.
    pub fn new(
        width: usize,
        height: usize,
        pixels: Vec<u8>,
        frames_per_second: f64,
    ) -> Result<Self, EnvError> {
        let bytes = pixels.len();
        if bytes == 0 || width.saturating_mul(height).saturating_mul(3) != bytes {
            return Err(format!("{bytes} bytes are not an RGB frame of {width} x {height}").into());
        }
        if !(frames_per_second > 0.0 && frames_per_second.is_finite()) {
            return Err(format!("a frame rate cannot be {frames_per_second}").into());
        }
        Ok(Self { width, height, pixels, frames_per_second })
    }
}

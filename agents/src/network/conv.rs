//! Layers for images.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};
use thorndike_engine::nn::modules::Convolution;
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use super::layer::Adapted;
use super::{Layer, LayerConfig, Site};
use crate::Matrix;
use crate::error::Result;

/// A two-dimensional convolution with square filters.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conv {
    /// The number of filters.
    pub channels: usize,
    /// A filter's side.
    pub kernel: usize,
    /// 1 by default.
    #[serde(default = "one")]
    pub stride: usize,
    /// Zeros around the image; none by default.
    #[serde(default)]
    pub padding: usize,
}

fn one() -> usize {
    1
}

impl Conv {
    /// A convolution with a stride of 1 and no padding.
    pub fn new(channels: usize, kernel: usize) -> Self {
        Self { channels, kernel, stride: one(), padding: 0 }
    }
}

impl LayerConfig for Conv {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let Self { channels, kernel, stride, padding } = *self;
        let &[inputs, height, width] = site.shape() else {
            let problem = format!(
                "`Conv` needs an image, or images of one size, but its input is a vector of {}",
                site.shape()[0]
            );
            return Err(SettingError::new("", problem).into());
        };
        SettingError::check_range("channels", channels, 1..)?;
        SettingError::check_range("stride", stride, 1..)?;
        SettingError::check_range("kernel", kernel, 1..=1 << 16)?;
        SettingError::check_range("padding", padding, ..kernel)?;
        if kernel > height.min(width) + 2 * padding {
            return Err(SettingError::new(
                "kernel",
                format!("is {kernel}, but its input is only {height} x {width}"),
            )
            .into());
        }
        site.reserve(&[channels, inputs, kernel, kernel])?;
        let [rows, columns] =
            [height, width].map(|side| (side + 2 * padding - kernel) / stride + 1);
        site.count_activations(&[rows, columns, inputs * kernel * kernel + 2 * channels]);
        site.set_shape(&[channels, rows, columns]);
        let how = AsImage { from: [inputs, height, width], to: channels * rows * columns };
        site.allocate(how.to, |site| {
            let mut module =
                Convolution::new(site.device(), (inputs, channels), kernel, stride, padding)?;
            site.initialise(&mut module, &[SQRT_2])?;
            Ok(Box::new(Adapted { module, how }))
        })
    }
}

#[derive(Clone)]
struct AsImage {
    from: [usize; 3],
    to: usize,
}

impl<T: Tape> Module<Matrix<T>>
    for Adapted<Convolution<usize, usize, AnyFloat, AnyDevice>, AsImage>
{
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        let (rows, [channels, height, width]) = (x.shape().0, self.how.from);
        let images = x.try_reshape_like(&(rows, channels, height, width))?;
        self.module.try_forward(images)?.try_reshape_like(&(rows, self.how.to))
    }
}

/// Ends the layers that see an image. A fully connected layer does that by itself.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Flatten;

impl LayerConfig for Flatten {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        site.module(Self)
    }
}

impl ZeroSizedModule for Flatten {}

/// Items are flat rows already.
impl<T: Tape> Module<Matrix<T>> for Flatten {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        Ok(x)
    }
}

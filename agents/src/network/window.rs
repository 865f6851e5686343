//! What layers that slide a square window over an image share.

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use super::Site;
use super::layer::Adapted;
use crate::Matrix;
use crate::onnx::{Attribute, Graph, Value};

#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Window {
    /// The shape of the image that the layer `name` is given, and the sides of its output.
    pub fn fit(
        self,
        name: &str,
        site: &Site<'_>,
        most_padding: usize,
    ) -> Result<([usize; 3], [usize; 2]), SettingError> {
        let Self { kernel, stride, padding } = self;
        let &[channels, height, width] = site.shape() else {
            let problem = format!(
                "`{name}` needs an image, or images of one size, but its input is a vector of {}",
                site.shape()[0]
            );
            return Err(SettingError::new("", problem));
        };
        SettingError::check_range("kernel", kernel, 1..=1 << 16)?;
        SettingError::check_range("stride", stride, 1..=1 << 16)?;
        SettingError::check_range("padding", padding, ..most_padding + 1)?;
        if kernel > height.min(width) + 2 * padding {
            let problem = format!("is {kernel}, but its input is only {height} x {width}");
            return Err(SettingError::new("kernel", problem));
        }
        let sides = [height, width].map(|side| (side + 2 * padding - kernel) / stride + 1);
        Ok(([channels, height, width], sides))
    }

    /// `flag` is an attribute to switch on.
    pub fn export(
        self,
        graph: &mut Graph,
        operator: &str,
        inputs: &[&Value],
        flag: Option<&str>,
    ) -> Value {
        let (kernel, strides, pads) = ([self.kernel; 2], [self.stride; 2], [self.padding; 4]);
        let lists = [("kernel_shape", &kernel[..]), ("strides", &strides), ("pads", &pads)];
        let attributes = lists.map(|(name, list)| (name, Attribute::Ints(list))).into_iter();
        let attributes = attributes.chain(flag.map(|name| (name, Attribute::Int(1))));
        graph.node(operator, inputs, &attributes.collect::<Vec<_>>())
    }
}

pub(super) type Images<T> = Tensor<(usize, usize, usize, usize), AnyFloat, AnyDevice, T>;

/// Runs a module on rows that are images of the shape `from`, into rows of `to` numbers.
#[derive(Clone)]
pub(super) struct AsImage {
    pub from: [usize; 3],
    pub to: usize,
}

impl<T: Tape, M> Module<Matrix<T>> for Adapted<M, AsImage>
where
    M: Module<Images<T>, Output = Images<T>, Error = EngineError>,
{
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        let (rows, [channels, height, width]) = (x.shape().0, self.how.from);
        let images = x.try_reshape_like(&(rows, channels, height, width))?;
        self.module.try_forward(images)?.try_reshape_like(&(rows, self.how.to))
    }
}

//! ResNet-18 (He et al., 2015), with the parameter names of torchvision and timm.

use thorndike_engine::nn::modules::{BatchNorm2D, Linear, UnbiasedConv2D};
use thorndike_engine::{Error, prelude::*};

type Images<B, C, E, D, T> = Tensor<(B, C, usize, usize), E, D, T>;

/// Two convolutions, and a shortcut around them.
pub struct Block<const IN: usize, const OUT: usize, const STRIDE: usize, E = f32, D = Cpu> {
    conv1: UnbiasedConv2D<IN, OUT, 3, STRIDE, 1, E, D>,
    bn1: BatchNorm2D<OUT, E, D>,
    conv2: UnbiasedConv2D<OUT, OUT, 3, 1, 1, E, D>,
    bn2: BatchNorm2D<OUT, E, D>,
    /// Only where the block changes the shape.
    downsample: Option<(UnbiasedConv2D<IN, OUT, 1, STRIDE, 0, E, D>, BatchNorm2D<OUT, E, D>)>,
}

tensor_collection!(Block<const IN, const OUT, const STRIDE> { conv1, bn1, conv2, bn2, downsample });

impl<const IN: usize, const OUT: usize, const STRIDE: usize, E: Dtype, D: Device<E>>
    BuildModule<D, E> for Block<IN, OUT, STRIDE, E, D>
{
    fn try_build(dev: &D) -> Result<Self, Error> {
        let (conv1, bn1, conv2, bn2) = BuildModule::try_build(dev)?;
        let downsample =
            (IN != OUT || STRIDE != 1).then(|| BuildModule::try_build(dev)).transpose()?;
        Ok(Self { conv1, bn1, conv2, bn2, downsample })
    }
}

impl<const IN: usize, const OUT: usize, const STRIDE: usize, B: Dim, E: Dtype, D, T: Tape>
    Module<Images<B, Const<IN>, E, D, T>> for Block<IN, OUT, STRIDE, E, D>
{
    type Output = Images<B, Const<OUT>, E, D, T>;
    type Error = Error;

    fn try_forward(&self, x: Images<B, Const<IN>, E, D, T>) -> Result<Self::Output, Error> {
        let y = self.bn1.try_forward(self.conv1.try_forward(x.clone())?)?.try_relu()?;
        let y = self.bn2.try_forward(self.conv2.try_forward(y)?)?;
        let shortcut = match &self.downsample {
            Some(downsample) => downsample.try_forward(x)?,
            None => x.try_reshape_like(&y)?,
        };
        y.try_add(shortcut)?.try_relu()
    }
}

type Stage<const IN: usize, const OUT: usize, const STRIDE: usize, E, D> =
    (Block<IN, OUT, STRIDE, E, D>, Block<OUT, OUT, 1, E, D>);

/// For inference. To train it, write the same passes as `ModuleMut`, so that batch norm learns.
pub struct ResNet18<const CLASSES: usize, E = f32, D = Cpu> {
    conv1: UnbiasedConv2D<3, 64, 7, 2, 3, E, D>,
    bn1: BatchNorm2D<64, E, D>,
    layer1: Stage<64, 64, 1, E, D>,
    layer2: Stage<64, 128, 2, E, D>,
    layer3: Stage<128, 256, 2, E, D>,
    layer4: Stage<256, 512, 2, E, D>,
    fc: Linear<512, CLASSES, E, D>,
}

tensor_collection!(ResNet18<const CLASSES> { conv1, bn1, layer1, layer2, layer3, layer4, fc } + BuildModule);

impl<const CLASSES: usize, B: Dim, H: Dim, W: Dim, E: Dtype, D, T: Tape>
    Module<Tensor<(B, Const<3>, H, W), E, D, T>> for ResNet18<CLASSES, E, D>
{
    type Output = Tensor<(B, Const<CLASSES>), E, D, T>;
    type Error = Error;

    fn try_forward(&self, x: Tensor<(B, Const<3>, H, W), E, D, T>) -> Result<Self::Output, Error> {
        let x = self
            .bn1
            .try_forward(self.conv1.try_forward(x)?)?
            .try_relu()?
            .try_max_pool2d(3, 2, 1)?;
        let x = self.layer2.try_forward(self.layer1.try_forward(x)?)?;
        let x = self.layer4.try_forward(self.layer3.try_forward(x)?)?;
        self.fc.try_forward(AvgPoolGlobal.try_forward(x)?)
    }
}

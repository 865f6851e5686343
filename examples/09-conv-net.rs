//! A convolutional network learns which channel of a noisy 3x28x28 image is a little brighter.

mod device;

use device::Dev;
use thorndike_engine::{Error, prelude::*};

type Model = (
    (Conv2D<3, 4, 3>, ReLU, AvgPool2D<2>),
    (UnbiasedConv2D<4, 8, 3, 2>, BatchNorm2D<8>, ReLU, MaxPool2D<2>),
    // The height and width are run-time dims by now, so this 72 is checked when the model runs.
    (Flatten2D, Linear<72, 3>),
);

fn main() -> Result<(), Error> {
    let dev = Dev::default();
    let mut model = dev.build_module::<Model, f32>();
    let mut adam = Adam::new(&model, AdamConfig { lr: 0.02, ..Default::default() });
    let labels = dev.tensor([0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2]);
    let one_hot =
        dev.tensor([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]).gather(labels.clone());
    let images = || -> Tensor<Rank4<12, 3, 28, 28>, f32, _> {
        (one_hot.clone() * 0.5).broadcast::<_, Axes2<2, 3>>() + dev.sample_normal()
    };
    for step in 0..40 {
        let loss =
            cross_entropy_with_logits_loss(model.forward_mut(images().taped()), one_hot.clone());
        if step % 10 == 0 {
            println!("step {step:2}: loss {:.3}", loss.item());
        }
        adam.update(&mut model, &loss.backward())?;
    }
    println!("labels:      {:?}", labels.array());
    println!("predictions: {:?}", model.forward(images()).argmax().array());
    Ok(())
}

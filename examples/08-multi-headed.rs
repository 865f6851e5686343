//! One trunk with two heads, trained on the sum of their losses.

mod device;

use device::Dev;
use thorndike_engine::{Error, prelude::*};

type Model = (Linear<1, 32>, Tanh, SplitInto<(Linear<32, 1>, Linear<32, 1>)>);

fn main() -> Result<(), Error> {
    let dev = Dev::default();
    let mut model = dev.build_module::<Model, f32>();
    let mut adam = Adam::new(&model, AdamConfig { lr: 0.02, ..Default::default() });
    for _ in 0..500 {
        let angles: Tensor<Rank2<64, 1>, f32, _> = dev.sample_normal();
        // Both outputs have the tape, so the trunk learns from both.
        let (sin, cos) = model.forward_mut(angles.clone().taped());
        let loss = mse_loss(sin, angles.clone().sin()) + mse_loss(cos, angles.cos());
        adam.update(&mut model, &loss.backward())?;
    }
    for angle in [-1.0f32, 0.0, 0.5] {
        let (sin, cos) = model.forward(dev.tensor([angle]));
        let ([sin], [cos]) = (sin.array(), cos.array());
        println!(
            "at {angle:4}: sin {sin:5.2} (exactly {:5.2}), cos {cos:.2} (exactly {:.2})",
            angle.sin(),
            angle.cos()
        );
    }
    Ok(())
}

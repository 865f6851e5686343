//! Fits one curve with each optimiser.

mod device;

use device::Dev;
use thorndike_engine::{Error, prelude::*};

fn main() -> Result<(), Error> {
    let dev = Dev::default();
    let x: Tensor<Rank2<64, 1>, f32, _> = dev.sample_normal();
    let y = (x.clone() * 2.0).sin();
    let untrained = dev.build_module::<(Linear<1, 16>, Tanh, Linear<16, 1>), f32>();
    println!("untrained loss: {:.4}", mse_loss(untrained.forward(x.clone()), y.clone()).item());

    for name in ["SGD", "Adam", "RMSprop"] {
        let mut model = untrained.clone();
        let momentum = Some(Momentum::Nesterov(0.9));
        let mut optimizer: Box<dyn Optimizer> = match name {
            "SGD" => {
                Box::new(Sgd::new(&model, SgdConfig { lr: 0.05, momentum, weight_decay: None }))
            }
            "Adam" => Box::new(Adam::new(&model, AdamConfig { lr: 0.02, ..Default::default() })),
            _ => Box::new(RMSprop::new(&model, Default::default())),
        };
        for _ in 0..300 {
            let gradients = mse_loss(model.forward_mut(x.clone().taped()), y.clone()).backward();
            optimizer.update(&mut model, &gradients)?;
        }
        println!(
            "after 300 steps of {name}: {:.4}",
            mse_loss(model.forward(x.clone()), y.clone()).item()
        );
    }
    Ok(())
}

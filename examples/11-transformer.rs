//! A Transformer learns to write a sequence of digits backwards.

mod device;

use device::Dev;
use thorndike_engine::{Error, prelude::*};

/// The digits, their places, the Transformer, and the logits of each digit.
type Model = (Embedding<4, 16>, Embedding<3, 16>, Transformer<16, 4, 3, 3, 8>, Linear<16, 4>);

fn main() -> Result<(), Error> {
    let dev = Dev::default();
    let mut model = dev.build_module::<Model, f32>();
    let mut adam = Adam::new(&model, AdamConfig { lr: 3e-3, ..Default::default() });
    let places = dev.tensor([0u32, 1, 2]).broadcast::<Rank2<8, 3>, _>();
    let backwards = dev.tensor([2u32, 1, 0]).broadcast::<Rank2<8, 3>, _>();

    for step in 0..=200 {
        let noise: Tensor<Rank2<8, 3>, f32, _> = dev.sample_uniform();
        let digits = (noise * 4.0).to_dtype::<u32>();

        // The decoder is given only the places, and must ask the encoder what goes in each.
        let target = model.1.forward(places.clone().taped());
        let source = model.0.forward(digits.clone().taped()) + target.clone();
        let logits = model.3.forward(model.2.forward((source, target)));

        let written = logits.argmax();
        let reversed = digits.clone().gather(backwards.clone());
        let loss = -logits.log_softmax::<Axis<2>>().select(reversed).mean::<Rank0, _>();
        if step % 40 == 0 {
            println!(
                "step {step:3}: loss {:.3}, {:?} -> {:?}",
                loss.item(),
                digits.array()[0],
                written.array()[0]
            );
        }
        adam.update(&mut model, &loss.backward())?;
    }
    Ok(())
}

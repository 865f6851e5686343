//! A module of your own: a struct, a list of its fields and a forward pass.

mod device;

use device::Dev;
use thorndike_engine::{Error, nn::modules, prelude::*};

/// A gated linear unit: `value(x) * sigmoid(gate(x))`.
#[derive(Clone)]
struct Gated<const N: usize, E = f32, D = Cpu> {
    value: modules::Linear<N, N, E, D>,
    gate: modules::Linear<N, N, E, D>,
}

tensor_collection!(Gated<const N> { value, gate } + BuildModule);

impl<const N: usize, E, D> NonMutableModule for Gated<N, E, D> {}

impl<const N: usize, B: Dim, E: Dtype, D, T: Tape> Module<Tensor<(B, Const<N>), E, D, T>>
    for Gated<N, E, D>
{
    type Output = Tensor<(B, Const<N>), E, D, T>;
    type Error = Error;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        self.value.try_forward(x.clone())?.try_mul(self.gate.try_forward(x)?.try_sigmoid()?)
    }
}

fn main() -> Result<(), Error> {
    // It now goes wherever a built-in layer does.
    type Model = (Linear<2, 8>, Gated<8>, Linear<8, 1>);
    let dev = Dev::default();
    let mut model = dev.build_module::<Model, f32>();
    let names: Vec<_> = model.named_parameters().into_iter().map(|named| named.name).collect();
    println!("parameters: {}", names.join(" "));

    let x = dev.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]);
    let xor = dev.tensor([[0.0], [1.0], [1.0], [0.0]]);
    let mut adam = Adam::new(&model, AdamConfig { lr: 0.03, ..Default::default() });
    for _ in 0..200 {
        let gradients = mse_loss(model.forward_mut(x.clone().taped()), xor.clone()).backward();
        adam.update(&mut model, &gradients)?;
    }

    let mut copy = dev.build_module::<Model, f32>();
    copy.load_safetensors_bytes(&model.to_safetensors()?)?;
    println!("exclusive or, from a saved copy: {:.2?}", copy.forward(x));
    Ok(())
}

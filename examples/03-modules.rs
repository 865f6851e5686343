//! Declares a network as a type, builds it and runs it.

mod device;

use device::Dev;
use thorndike_engine::{nn::modules, prelude::*};

/// A tuple is a sequence of layers. Builders name no dtype or device.
type Mlp = (Linear<4, 8>, ReLU, Dropout<50>, Linear<8, 2>);

fn main() {
    let dev = Dev::default();
    let mut mlp = dev.build_module::<Mlp, f32>();
    for named in mlp.named_parameters() {
        println!("{:8} {:?}", named.name, named.parameter.dims());
    }

    // The same model takes one item, a fixed batch or a run-time batch.
    let item = dev.tensor([0.5, -1.0, 2.0, 0.0]);
    let batch = item.clone().broadcast::<Rank2<2, 4>, _>();
    println!("one item:       {:.3?}", mlp.forward(item.clone()));
    println!("a fixed batch:  {:.3?}", mlp.forward(batch.clone()));
    println!("run-time rows:  {:.3?}", mlp.forward(batch.rows(0..1)));

    // `forward_mut` is for training, so dropout acts and the two rows differ.
    println!("in training:    {:.3?}", mlp.forward_mut(batch));

    println!("in f64:         {:.3?}", mlp.to_dtype::<f64>().forward(item.clone().to_dtype()));
    mlp.reset_params();
    println!("after a reset:  {:.3?}", mlp.forward(item));

    // The other spelling names the built type itself.
    let layer: modules::Linear<2, 1, f64, Dev> = BuildModule::build(&dev);
    println!("a weight:       {:.3?}", layer.weight.value());
}

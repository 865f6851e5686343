//! Differentiates tensors and parameters.

mod device;

use device::Dev;
use thorndike_engine::prelude::*;

fn main() {
    let dev = Dev::default();

    // `trace` starts recording. To use a traced tensor twice, clone it.
    let x = dev.tensor([1.0f64, 2.0, 3.0]);
    let traced = x.trace();
    let gradients = (traced.clone() * traced.sin()).sum::<Rank0, _>().backward();
    println!("d/dx of x sin x: {:.4?}", gradients.get(&x));
    println!("sin x + x cos x: {:.4?}", x.clone().sin() + x.clone() * x.clone().cos());

    // No gradient flows through a detached tensor.
    let gradients = (x.trace() * x.trace().detach()).sum::<Rank0, _>().backward();
    println!("of x detach(x):  {:?}", gradients.get(&x));

    // Parameters get gradients whenever the input has a tape. `taped` spares the input its own.
    let layer = dev.build_module::<Linear<3, 1>, f64>();
    let mut total = Gradients::default();
    for passes in 1..=2 {
        total.accumulate(layer.forward(x.clone().taped()).sum::<Rank0, _>().backward());
        println!("weight, {passes} passes: {:?}", total.get(&layer.weight));
    }
}

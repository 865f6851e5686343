//! Makes tensors, and reads them back.

mod device;

use device::Dev;
use thorndike_engine::prelude::*;

fn main() {
    // The device makes every tensor, and owns the random numbers.
    let dev = Dev::seed_from_u64(7);

    let listed = dev.tensor([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    println!("from arrays:     {listed:?}");
    println!("as arrays again: {:?}", listed.array());

    // A type can give the shape and the dtype.
    let noise: Tensor<Rank1<3>, f64, _> = dev.sample_normal();
    println!("normal, in f64:  {noise:.3?}");

    // A `usize` dim is known only at run time, and mixes with fixed ones.
    let batch: Tensor<(usize, Const<2>), f32, _> = dev.ones_like(&(noise.as_vec().len(), Const));
    println!("run-time rows:   {batch:?}");

    // Pixels, indices and masks are tensors too.
    let pixels = dev.tensor([0u8, 51, 255]);
    println!("bright pixels:   {:?}", pixels.scalar_gt(50));
    println!("as floats:       {:?}", pixels.to_dtype::<f32>() / 255.0);
}

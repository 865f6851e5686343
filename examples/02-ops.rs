//! Arithmetic, reductions, broadcasts and indexing, with shapes that the compiler checks.

mod device;

use device::Dev;
use thorndike_engine::prelude::*;

fn main() {
    let dev = Dev::default();
    let x = dev.tensor([[1.0f32, -2.0, 3.0], [-4.0, 5.0, 6.0]]);

    // An op takes its operands by value, and a clone is cheap.
    println!("2 relu(x) + 1:    {:?}", x.clone().relu() * 2.0 + 1.0);
    println!("x times its own transpose: {:?}", x.clone().matmul(x.clone().transpose()));

    // Name either the result's shape or the axes, and the other is inferred.
    let means = x.clone().mean::<Rank1<2>, _>();
    println!("means of rows:    {means:.3?}");
    println!("sums of columns:  {:?}", x.clone().sum::<_, Axis<0>>());

    // Nothing broadcasts unless you say so.
    println!("centred rows:     {:.3?}", x.clone() - means.broadcast());
    println!("softmax of rows:  {:.3?}", x.clone().softmax::<Axis<1>>());

    println!("largest of rows:  {:?}", x.clone().select(x.argmax()));
    println!("last two columns: {:?}", x.slice((.., 1..)));
    println!("negatives to -1:  {:?}", x.scalar_lt(0.0).choose(-dev.ones(), x.clone()));

    // Run-time dims are checked when the op runs, and `try_` gives the error instead of a panic.
    if let Err(error) = x.rows(0..1).try_add(x.rows(0..2)) {
        println!("refused:          {error}");
    }
}

//! Our side of benchmarks/engine.py: `engine WORKLOAD THREADS SECONDS` prints the median seconds
//! of one step.

#[path = "../examples/resnet/mod.rs"]
mod resnet;

use std::time::Instant;
use std::{env, hint::black_box};

use thorndike_engine::prelude::*;

type Mnist =
    (Linear<784, 512>, ReLU, Linear<512, 128>, ReLU, Linear<128, 32>, ReLU, Linear<32, 10>);
type Atari = (
    (Conv2D<4, 32, 8, 4>, ReLU, Conv2D<32, 64, 4, 2>, ReLU, Conv2D<64, 64, 3>, ReLU, Flatten2D),
    (Linear<3136, 512>, ReLU, Linear<512, 6>),
);

/// Steps of Adam on the cross-entropy. Cycling through batches keeps the gradients from vanishing.
fn training<M, S: ConstShape, const CLASSES: usize>(
    dev: &Cpu,
    mut model: M,
) -> impl FnMut() + use<M, S, CLASSES>
where
    M: TensorCollection
        + ModuleMut<
            Tensor<S, f32, Cpu, OwnedTape>,
            Output = Tensor<Rank2<32, CLASSES>, f32, Cpu, OwnedTape>,
        >,
{
    let mut adam = Adam::new(&model, Default::default());
    let batch = |_| {
        let logits: Tensor<Rank2<32, CLASSES>> = dev.sample_normal();
        (dev.sample_uniform::<S>(), logits.softmax::<Axis<1>>())
    };
    let mut batches = (0..4).map(batch).collect::<Vec<_>>().into_iter().cycle();
    move || {
        let (x, y) = batches.next().unwrap();
        let loss = cross_entropy_with_logits_loss(model.forward_mut(x.taped()), y);
        adam.update(&mut model, &loss.backward()).unwrap();
    }
}

fn inference(dev: &Cpu, batch: usize) -> impl FnMut() + use<> {
    let model = dev.build_module::<resnet::ResNet18<1000>, f32>();
    let images: Tensor<_> = dev.sample_normal_like(&(batch, Const, 224, 224));
    move || drop(black_box(model.forward(images.clone())))
}

fn main() {
    let [_, workload, threads, seconds] = &env::args().collect::<Vec<_>>()[..] else {
        return println!("Run `python3 benchmarks/engine.py`, which runs this beside PyTorch.");
    };
    let dev = &Cpu::default().with_threads(threads.parse().expect("a number of threads"));
    let mut step: Box<dyn FnMut()> = match workload.as_str() {
        "mnist" => Box::new(training::<_, Rank2<32, 784>, 10>(dev, Mnist::build_on_device(dev))),
        "atari" => {
            Box::new(training::<_, Rank4<32, 4, 84, 84>, 6>(dev, Atari::build_on_device(dev)))
        }
        "resnet-1" => Box::new(inference(dev, 1)),
        "resnet-8" => Box::new(inference(dev, 8)),
        _ => panic!("no workload is called {workload}"),
    };
    (0..3).for_each(|_| step());
    let (mut times, seconds) = (Vec::new(), seconds.parse().expect("a number of seconds"));
    while times.iter().sum::<f64>() < seconds {
        let start = Instant::now();
        step();
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    println!("{}", times[times.len() / 2]);
}

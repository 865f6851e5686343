//! Runs ResNet-18 on 3x224x224 images. The model is in resnet/mod.rs.
//!
//! `cargo run --example 10-resnet18 -- [WEIGHTS.safetensors [IMAGES.npy [LOGITS.npy]]]`
//!
//! The weights may be those of timm/resnet18.a1_in1k, and are otherwise random. The images are
//! `[batch, 3, height, width]`, normalised as the weights expect, and are otherwise noise.

mod device;
mod resnet;

use std::{env, process::ExitCode, time::Instant};

use device::Dev;
use resnet::ResNet18;
use thorndike_engine::{Error, prelude::*};

fn classify() -> Result<(), Error> {
    let (dev, mut paths) = (Dev::default(), env::args_os().skip(1));
    let mut model = dev.try_build_module::<ResNet18<1000>, f32>()?;
    if let Some(weights) = paths.next() {
        model.load_safetensors(weights)?;
    }
    let images: Tensor<(usize, Const<3>, usize, usize), f32, _> = match paths.next() {
        Some(images) => Tensor::from_npy(&dev, images)?,
        None => dev.sample_normal_like(&(1, Const, 224, 224)),
    };

    let start = Instant::now();
    let logits = model.try_forward(images)?;
    let probabilities = logits.clone().softmax::<Axis<1>>().max::<_, Axis<1>>().as_vec();
    println!("{} parameters, run in {:.0?}", model.num_parameters(), start.elapsed());
    for (class, probability) in logits.argmax().as_vec().into_iter().zip(probabilities) {
        println!("class {class}, with probability {probability:.3}");
    }
    paths.next().map_or(Ok(()), |path| logits.save_to_npy(path))
}

fn main() -> ExitCode {
    classify()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

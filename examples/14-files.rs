//! Saves a model and a tensor, or loads them if they are there already.
//!
//! `cargo run --example 14-files -- FOLDER`. Edit the files with NumPy or PyTorch, and run it again.

mod device;

use device::Dev;
use std::{env, error::Error, path::PathBuf, process::ExitCode};

use thorndike_engine::prelude::*;

fn exchange() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("usage: 14-files FOLDER")?);
    let [npy, npz, safetensors] =
        ["input.npy", "model.npz", "model.safetensors"].map(|name| folder.join(name));
    let dev = Dev::default();

    // The names are those of `torch.nn.Sequential`: 0.weight, 0.bias, 2.weight and 2.bias.
    let mut model = dev.build_module::<(Linear<3, 4>, Tanh, Linear<4, 2>), f32>();
    let mut input: Tensor<Rank2<2, 3>, f32, _> = dev.sample_normal();
    if npy.exists() {
        input.load_from_npy(npy)?
    } else {
        input.save_to_npy(npy)?
    }

    if npz.exists() {
        model.load(npz)?
    } else {
        model.save(npz)?
    }
    println!("with model.npz: {:?}", model.forward(input.clone()).array());

    if safetensors.exists() {
        model.load_safetensors(safetensors)?
    } else {
        model.save_safetensors(safetensors)?
    }
    println!("with model.safetensors: {:?}", model.forward(input).array());
    Ok(())
}

fn main() -> ExitCode {
    exchange()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

//! Trains a 784-512-128-32-10 network on MNIST.
//!
//! `cargo run --example 06-mnist -- FOLDER [EPOCHS]`, where the folder has the four IDX files,
//! unpacked: `train-images-idx3-ubyte`, `train-labels-idx1-ubyte` and their `t10k-` twins.

mod device;

use device::Dev;
use std::{env, error::Error, fs, path::Path, process::ExitCode, time::Instant};

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};
use thorndike_engine::prelude::*;

type Mlp = (Linear<784, 512>, ReLU, Linear<512, 128>, ReLU, Linear<128, 32>, ReLU, Linear<32, 10>);

const BATCH: usize = 32;

struct Digits {
    images: Tensor<(usize, Const<784>), f32, Dev>,
    labels: Tensor<(usize,), u32, Dev>,
}

/// The bytes of an IDX file whose items have these dims. Some copies have a dot before `idx`.
fn read_idx(folder: &Path, stem: &str, item: &[usize]) -> Result<Vec<u8>, String> {
    let rank = 1 + item.len();
    let [usual, dotted] =
        ['-', '.'].map(|mark| folder.join(format!("{stem}{mark}idx{rank}-ubyte")));
    let path = if dotted.is_file() { dotted } else { usual };
    let bytes = fs::read(&path)
        .map_err(|error| format!("{}: {error}. If it ends in .gz, unpack it", path.display()))?;
    let body = bytes.strip_prefix(&[0, 0, 8, rank as u8]).and_then(|rest| {
        let (header, body) = rest.split_at_checked(4 * rank)?;
        let dims: Vec<_> =
            header.as_chunks().0.iter().map(|&dim| u32::from_be_bytes(dim) as usize).collect();
        (dims[1..] == *item && !body.is_empty() && body.len() == dims.iter().product::<usize>())
            .then(|| body.to_vec())
    });
    body.ok_or_else(|| format!("{}: this is not a whole, unpacked MNIST file", path.display()))
}

fn read_digits(dev: &Dev, folder: &Path, split: &str) -> Result<Digits, Box<dyn Error>> {
    let pixels = read_idx(folder, &format!("{split}-images"), &[28, 28])?;
    let labels = read_idx(folder, &format!("{split}-labels"), &[])?;
    if pixels.len() != 784 * labels.len() {
        return Err(format!(
            "`{split}` has {} images but {} labels",
            pixels.len() / 784,
            labels.len()
        )
        .into());
    }
    let images = dev.try_tensor_from_slice(&pixels, (labels.len(), Const))?;
    Ok(Digits {
        images: Tensor::<_, u8, _>::to_dtype(images) / 255.0,
        labels: Tensor::<_, u8, _>::to_dtype(dev.try_tensor_from_slice(&labels, (labels.len(),))?),
    })
}

fn train() -> Result<(), Box<dyn Error>> {
    let folder = env::args_os().nth(1).ok_or("usage: 06-mnist FOLDER [EPOCHS]")?;
    let epochs = env::args()
        .nth(2)
        .map_or(Ok(10), |text| text.parse())
        .map_err(|_| "EPOCHS is a whole number")?;
    let dev = Dev::default();
    let train = read_digits(&dev, folder.as_ref(), "train")?;
    let test = read_digits(&dev, folder.as_ref(), "t10k")?;

    let mut model = dev.build_module::<Mlp, f32>();
    let mut adam = Adam::new(&model, Default::default());
    let mut order: Vec<u32> = (0..train.labels.shape().0 as u32).collect();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    for epoch in 1..=epochs {
        let (start, mut total) = (Instant::now(), 0.0);
        order.shuffle(&mut rng);
        for batch in order.chunks(BATCH) {
            let picks = dev.tensor_from_slice(batch, (batch.len(),));
            let logits = model.forward_mut(train.images.clone().gather(picks.clone()).taped());
            let right =
                logits.log_softmax::<Axis<1>>().try_select(train.labels.clone().gather(picks))?;
            let loss = -right.mean::<Rank0, _>();
            total += loss.item() * batch.len() as f32;
            adam.update(&mut model, &loss.backward())?;
        }
        let seconds = start.elapsed().as_secs_f64();
        let correct = model.forward(test.images.clone()).argmax().eq(&test.labels);
        let accuracy = 100.0 * correct.to_dtype::<f32>().mean::<Rank0, _>().item();
        println!(
            "epoch {epoch}: loss {:.4}, test accuracy {accuracy:.1}%, {seconds:.2} s",
            total / order.len() as f32
        );
    }
    Ok(())
}

fn main() -> ExitCode {
    train()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

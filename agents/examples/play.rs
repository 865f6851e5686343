//! Loads a policy and plays it, as a game would: `play POLICY.safetensors < OBSERVATIONS`.
//!
//! Each line of the input is one observation of a policy that sees floats alone. Each line of the
//! output is the action. Only `thorndike-agents` and `thorndike-envs` are needed.

use std::error::Error;
use std::io::{self, BufRead, Write};

use thorndike_agents::{Policy, Registry};
use thorndike_envs::Batch;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: play POLICY.safetensors")?;
    play(&std::fs::read(path)?, io::stdin().lock(), io::stdout())
}

/// Answers each line of `input` with the discrete and the continuous entries of an action.
pub fn play(
    file: &[u8],
    input: impl BufRead,
    mut output: impl Write,
) -> Result<(), Box<dyn Error>> {
    let policy = Policy::from_bytes(file, &Registry::standard_layers())?;
    let mut observation = Batch::zeros(policy.observation_layout(), 1);
    let mut player = policy.into_player(1);

    let (layout, len) = (observation.layout().clone(), observation.values::<f32>().len());
    if layout.width::<u8>() + layout.width::<u32>() > 0 {
        return Err(format!("the policy observes {}, and not floats alone", layout.space()).into());
    }
    for line in input.lines() {
        let numbers: Vec<f32> =
            line?.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        if numbers.len() != len {
            return Err(format!("expected {len} numbers, found {}", numbers.len()).into());
        }
        observation.values_mut().copy_from_slice(&numbers);
        let action = player.act(&observation)?;
        writeln!(output, "{:?} {:?}", action.values::<u32>(), action.values::<f32>())?;
    }
    Ok(())
}

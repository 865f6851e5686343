//! A policy in a program that only plays.

use std::collections::BTreeSet;
use std::sync::Arc;

use thorndike::agents::ppo::Ppo;
use thorndike::agents::{OnnxOptions, Output, Player, Policy, Registry, Trainer, TrainerSettings};
use thorndike::envs::{Batch, Rng, VecEnv, native::CartPole};

use super::Checked;

/// An untrained policy, by way of its bytes, and an observation for it.
fn loaded() -> Checked<(Policy, Batch)> {
    let envs = VecEnv::of(Arc::new(CartPole::default()));
    let trainer = Trainer::new(&envs, &Ppo::default(), &TrainerSettings::new(10_000))?;
    let bytes = trainer.policy()?.to_bytes()?;
    let policy = Policy::from_bytes(&bytes, &Registry::standard_layers())?;
    assert_eq!(policy.to_bytes()?, bytes);
    Ok((policy, envs.start()?.last().observations.clone()))
}

#[test]
fn an_owned_player_gives_outputs_and_draws_actions() -> Checked {
    let (policy, observations) = loaded()?;
    let mut sampling = Player::new(Arc::new(policy.clone()), 1).sampling(Rng::stream(1, "", 0))?;
    let mut greedy = policy.into_player(1).with_outputs(&[Output::Probabilities, Output::Value])?;
    let start = greedy.state();
    let action = greedy.act(&observations)?.row(0).discrete()?;
    let probabilities = greedy.output(Output::Probabilities)?;
    assert!((probabilities.iter().sum::<f64>() - 1.0).abs() < 1e-5);
    assert!(probabilities[action] >= probabilities[1 - action]);
    assert!(greedy.output(Output::Value)?.len() == 1 && greedy.output(Output::QValues).is_err());
    greedy.set_state(&start)?;
    assert_eq!(greedy.act(&observations)?.row(0).discrete()?, action);

    let draws = (0..100).map(|_| sampling.act(&observations)?.row(0).discrete());
    assert_eq!(draws.collect::<Checked<BTreeSet<_>>>()?, [0, 1].into());
    Ok(())
}

#[test]
fn an_onnx_model_has_the_ports_that_its_options_ask_for() -> Checked {
    let (policy, _) = loaded()?;
    assert!(policy.outputs().contains(&Output::Probabilities));
    let options = OnnxOptions::default().outputs(&[Output::Probabilities]).sample(true);
    let (plain, full) = (policy.to_onnx()?, policy.to_onnx_with(&options)?);
    for port in [Output::Probabilities.name(), "noise"] {
        let names_it = |model| String::from_utf8_lossy(model).contains(port);
        assert!(names_it(&full) && !names_it(&plain), "{port}");
    }
    assert!(policy.to_onnx_with(&options.outputs(&[Output::QValues])).is_err());
    Ok(())
}

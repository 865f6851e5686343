//! Policies that do not see the parts of an observation that are for critics only.

use thorndike_agents::{OnnxOptions, Output, Policy, Registry, Trainer, TrainerSettings, ppo::Ppo};
use thorndike_envs::{Batch, Context, Env, EnvError, Outcome, Rng, Row, Space, VecEnv};

use crate::probes::settings;

struct Parts;

impl Env for Parts {
    fn observation_space(&self) -> Space {
        let floats = |len| Space::array(&[len], -9.0, 9.0);
        let state =
            [("speed", floats(2)), ("map", Space::Image([1, 2, 2])), ("gear", Space::Discrete(3))];
        Space::dict([
            ("state", Space::dict(state)),
            ("stately", floats(1)),
            ("legal", Space::Mask(2)),
            ("camera", Space::Image([1, 1, 3])),
            ("door", Space::Discrete(2)),
        ])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        let x = context.rng().normal() as f32;
        context.observe_part("state.speed", &[x, 3.0])?;
        context.observe_part("stately", &[5.0 - x])?;
        for (name, len) in [("state.map", 4), ("legal", 2), ("camera", 3)] {
            context.observe_part(name, &vec![1u8; len])?;
        }
        context.observe_part("state.gear", &[2u32])?;
        context.observe_part("door", &[1u32])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.reset(context).map(|()| Outcome::new(1.0))
    }
}

fn hiding(parts: &[&str]) -> TrainerSettings {
    let mut settings = settings(16);
    (settings.frame_stack, settings.normalize.observations) = (2, true);
    settings.critic_only = parts.iter().map(|&part| part.into()).collect();
    settings
}

/// After one iteration, and as it comes back from its bytes.
fn policy(settings: &TrainerSettings) -> Result<Policy, String> {
    let mut ppo = Ppo::default();
    (ppo.rollout_steps, ppo.batch_size) = (16, 16);
    let envs = VecEnv::builder(|| Ok::<_, EnvError>(Parts));
    let mut trainer = Trainer::new(&envs, &ppo, settings).map_err(|error| error.to_string())?;
    trainer.iterate().unwrap();
    let bytes = trainer.policy().unwrap().to_bytes().unwrap();
    Ok(Policy::from_bytes(&bytes, &Registry::standard_layers()).unwrap())
}

#[test]
fn the_hidden_parts_change_the_value_and_never_the_probabilities() {
    let policy = policy(&hiding(&["state"])).unwrap();
    let seen =
        "Dict(stately: Box([1]), legal: Mask(2), camera: Image([1, 1, 3]), door: Discrete(2))";
    assert_eq!(policy.observation_layout().space().to_string(), seen);
    assert_eq!(policy.arrays().unwrap()[0].dims[1], 2 * (1 + 3 + 2));

    let mut players = [(); 2].map(|()| policy.player(1).with_outputs(&policy.outputs()).unwrap());
    let mut blind = policy.player(1).with_outputs(&[Output::Probabilities]).unwrap();
    let (mut rng, mut last) = (Rng::stream(0, "", 0), Vec::new());
    for _ in 0..5 {
        let (x, pixel, door) = (rng.normal() as f32, rng.below(256) as u8, rng.below(2) as u32);
        let mut part = Batch::zeros(policy.observation_layout(), 1);
        part.values_mut().copy_from_slice(&[x]);
        part.values_mut().copy_from_slice(&[1, 1, 7, pixel, 9]);
        part.values_mut().copy_from_slice(&[door]);
        blind.act(&part).unwrap();
        let probabilities = blind.output(Output::Probabilities).unwrap().to_vec();
        for (hidden, player) in (1..).zip(&mut players) {
            let mut whole = Batch::zeros(policy.training_observation_layout(), 1);
            whole.values_mut().copy_from_slice(&[f32::from(hidden), -1.0, x]);
            whole.values_mut().copy_from_slice(&[hidden, 200, 200, 200, 1, 1, 7, pixel, 9]);
            whole.values_mut().copy_from_slice(&[hidden.into(), door]);
            player.act(&whole).unwrap();
            assert_eq!(player.output(Output::Probabilities).unwrap(), probabilities);
        }
        let [first, second] = players.each_ref().map(|it| it.output(Output::Value).unwrap());
        assert!(first != second && probabilities != last);
        last = probabilities;
    }
}

#[test]
fn a_value_is_refused_without_the_parts_that_it_needs() {
    let policy = policy(&hiding(&["state.speed", "door"])).unwrap();
    let mut part = Batch::zeros(policy.observation_layout(), 1);
    part.values_mut().fill(1u8);
    let mut player = policy.player(1).with_outputs(&[Output::Value]).unwrap();
    let exported = policy.to_onnx_with(&OnnxOptions::default().outputs(&[Output::Value]));
    for error in [player.act(&part).unwrap_err(), exported.unwrap_err()] {
        let expected = "`value` needs the `critic_only` parts `state.speed`, `door`";
        assert!(error.to_string().starts_with(expected), "{error}");
    }
}

#[test]
fn parts_that_cannot_be_hidden_are_refused_by_name() {
    for (parts, expected) in [
        (
            &["door", "stat"][..],
            "critic_only.1: the observation has no part `stat`; it has `state.speed`",
        ),
        (&[""], "critic_only.0: the observation has no part ``"),
        (&["legal"], "critic_only.0: `legal` is the action mask"),
        (&["state", "stately", "camera", "door"], "critic_only: it leaves the policy nothing"),
    ] {
        let error = policy(&hiding(parts)).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn fine_tuning_needs_the_same_parts_hidden() {
    let first = policy(&hiding(&["state.gear"])).unwrap();
    let from_first = |parts: &[&str]| {
        let mut settings = hiding(parts);
        settings.start_from = Some(first.clone());
        policy(&settings)
    };
    from_first(&["state.gear"]).unwrap();
    // The last of these leaves as many features as the policy had.
    for parts in [&[][..], &["stately", "door"]] {
        assert_eq!(
            from_first(parts).unwrap_err(),
            r#"start_from: it needs `critic_only: ["state.gear"]`"#
        );
    }
}

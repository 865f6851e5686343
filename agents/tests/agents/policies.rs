//! What a player gives beside its actions, and policies as bytes.

#[path = "../../examples/play.rs"]
#[expect(dead_code, reason = "its `main` is not called")]
mod play;

use std::sync::Arc;

use thorndike_agents::network::{Gru, LayerSpec, Linear};
use thorndike_agents::{
    AgentConfig, Output, Player, Policy, Registry, StoredArray, Trainer, dqn::Dqn, ppo::Ppo,
};
use thorndike_engine::prelude::{AnyDevice, Cpu, Precision};
use thorndike_envs::native::CartPole;
use thorndike_envs::{Batch, Context, Env, EnvConfig, EnvError, Outcome, Rng, Row, Space, VecEnv};

use crate::probes::settings;

/// One number, and a mask over an action of two entries or of one.
#[derive(Clone)]
struct Masked(Space);

impl Env for Masked {
    fn observation_space(&self) -> Space {
        Space::dict([("x", Space::array(&[1], -9.0, 9.0)), ("legal", Space::Mask(5))])
    }

    fn action_space(&self) -> Space {
        self.0.clone()
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe_part("x", &[0.0f32])?;
        context.observe_part("legal", &[1u8; 5])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.reset(context).map(|()| Outcome::new(0.0))
    }
}

fn untrained(agent: &dyn AgentConfig, actions: Space) -> Policy {
    let envs = VecEnv::builder(move || Ok::<_, EnvError>(Masked(actions.clone())));
    Trainer::new(&envs, agent, &settings(10)).unwrap().policy().unwrap()
}

fn restored(policy: &Policy, arrays: Vec<StoredArray>) -> Policy {
    Policy::restore(policy.spec(), arrays, &AnyDevice::cpu(Cpu::default(), Precision::F32)).unwrap()
}

/// The policy with these arrays and zeros in all others, as it comes back from its bytes.
fn with_arrays(policy: &Policy, given: &[(&str, &[f64])]) -> Policy {
    let mut arrays = policy.arrays().unwrap();
    arrays.iter_mut().for_each(|array| array.values.fill(0.0));
    for (name, values) in given {
        arrays.iter_mut().find(|array| array.name == *name).unwrap().values = values.to_vec();
    }
    let bytes = restored(policy, arrays).to_bytes().unwrap();
    Policy::from_bytes(&bytes, &Registry::standard_layers()).unwrap()
}

/// Two envs that see 1 and 2. The second may not take choice 1.
fn observations(policy: &Policy) -> Batch {
    let mut batch = Batch::zeros(policy.observation_layout(), 2);
    batch.values_mut().copy_from_slice(&[1.0f32, 2.0]);
    batch.values_mut().copy_from_slice(&[1u8, 1, 1, 1, 1, 1, 0, 1, 1, 1]);
    batch
}

fn assert_close(found: &[f64], expected: &[f64]) {
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-6 * b.abs());
    assert!(is_close && found.len() == expected.len(), "{found:?}");
}

fn linear_ppo(shared: bool) -> Ppo {
    let mut ppo = Ppo::default();
    (ppo.network, ppo.shared) = (Vec::new(), shared);
    ppo
}

#[test]
fn probabilities_are_a_masked_softmax_for_each_entry_and_the_value_is_the_critics() {
    let logits = [1.0, 2.0, 5.0, 1.0, 3.0, 9.0].map(f64::ln);
    let separate: [(_, &[f64]); 2] =
        [("0.bias", &logits[..5]), ("training.critic.0.weight", &[7.0])];
    let shared: [(_, &[f64]); 2] = [("0.bias", &logits), ("0.weight", &[0., 0., 0., 0., 0., 1.])];
    let values = [[7.0, 14.0], [1.0 + logits[5], 2.0 + logits[5]]];
    for ((is_shared, arrays), values) in [(false, separate), (true, shared)].into_iter().zip(values)
    {
        let policy = untrained(&linear_ppo(is_shared), Space::MultiDiscrete(vec![3, 2]));
        let policy = with_arrays(&policy, &arrays);
        assert_eq!(policy.outputs(), [Output::Probabilities, Output::Value]);
        let mut player = policy.player(2).with_outputs(&policy.outputs()).unwrap();
        assert_eq!(player.act(&observations(&policy)).unwrap().values::<u32>(), [2, 1, 2, 1]);
        let expected = [0.125, 0.25, 0.625, 0.25, 0.75, 1.0 / 6.0, 0.0, 5.0 / 6.0, 0.25, 0.75];
        assert_close(player.output(Output::Probabilities).unwrap(), &expected);
        assert_close(player.output(Output::Value).unwrap(), &values);
    }
}

#[test]
fn q_values_are_the_means_of_the_quantiles_and_lowest_where_masked() {
    let mut dqn = Dqn::default();
    (dqn.network, dqn.quantiles) = (Vec::new(), Some(2));
    let quantiles = [1.0, 8.0, 3.0, 0.0, -1.0, 3.0, 10.0, 5.0, 2.0, -5.0];
    let policy = with_arrays(&untrained(&dqn, Space::Discrete(5)), &[("0.bias", &quantiles)]);
    let refusal = |player: &Player<'_>, output| player.output(output).unwrap_err().to_string();
    assert!(refusal(&policy.player(2), Output::QValues).contains("not asked for"));
    let mut player = policy.player(2).with_outputs(&[Output::QValues]).unwrap();
    assert!(refusal(&player, Output::QValues).contains("has not acted yet"));
    assert!(refusal(&player, Output::Value).starts_with("the policy has no `value`"));
    assert_eq!(player.act(&observations(&policy)).unwrap().values::<u32>(), [1, 2]);
    let expected = [2.0, 9.0, 4.0, 1.0, -3.0, 2.0, -1e30, 4.0, 1.0, -3.0];
    assert_close(player.output(Output::QValues).unwrap(), &expected);
}

#[test]
fn a_recurrent_critic_keeps_its_hidden_state_until_its_env_restarts() {
    let mut ppo = linear_ppo(false);
    ppo.critic_network = Some(vec![LayerSpec::new(Gru(4))]);
    let policy = untrained(&ppo, Space::Discrete(5));
    let mut player = policy.player(2).with_outputs(&[Output::Value]).unwrap();
    let values = |player: &mut Player<'_>| {
        player.act(&observations(&policy)).unwrap();
        player.output(Output::Value).unwrap().to_vec()
    };
    let first = values(&mut player);
    player.restart(0);
    let second = values(&mut player);
    assert!(second[0] == first[0] && second[1] != first[1]);
}

#[test]
fn a_policy_that_was_stripped_of_its_critic_still_acts() {
    let policy = untrained(&linear_ppo(false), Space::Discrete(5));
    let mut arrays = policy.arrays().unwrap();
    arrays.retain(|array| !array.name.starts_with("training."));
    assert_eq!(restored(&policy, arrays).outputs(), [Output::Probabilities]);
    let not_a_critic = policy.clone().with_critic("other", policy.network()).unwrap_err();
    assert!(not_a_critic.to_string().contains("to one number"));
    assert!(policy.with_value_head().unwrap_err().to_string().contains("no output for a value"));
}

#[test]
fn an_owned_player_plays_on_another_thread_as_a_borrowing_one_does() {
    let policy = Arc::new(untrained(&Ppo::default(), Space::Discrete(5)));
    let play = |player: Player<'_>| {
        let seen = observations(player.policy());
        let mut player = player.sampling(Rng::stream(3, "", 0)).unwrap();
        (0..20).map(|_| player.act(&seen).unwrap().clone()).collect::<Vec<_>>()
    };
    let expected = play(policy.player(2));
    assert!(expected.iter().any(|actions| *actions != expected[0]));
    for player in [Player::new(policy.clone(), 2), Policy::clone(&policy).into_player(2)] {
        assert_eq!(std::thread::spawn(move || play(player)).join().unwrap(), expected);
    }
}

#[test]
fn env_parameters_are_stored_with_a_policy() {
    let policy = untrained(&Dqn::default(), Space::Discrete(5));
    let policy = policy.with_env_parameter("level", 1.0).with_env_parameter("level", 0.1);
    let read = Policy::from_bytes(&policy.to_bytes().unwrap(), &Registry::standard()).unwrap();
    assert_eq!(read.env_parameters().collect::<Vec<_>>(), [("level", 0.1)]);
}

#[test]
fn damaged_bytes_are_refused_and_never_panic() {
    let mut dqn = Dqn::default();
    dqn.network = vec![LayerSpec::new(Linear(2))];
    let clean = untrained(&dqn, Space::Discrete(5)).to_bytes().unwrap();
    let refusal = |bytes: &[u8]| {
        Policy::from_bytes(bytes, &Registry::standard_layers()).err().map(|error| error.to_string())
    };
    let replaced = |from: &str, to: &str| {
        let at = clean.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        [&clean[..at], to.as_bytes(), &clean[at + from.len()..]].concat()
    };
    for (bytes, expected) in [
        (replaced("format: 1", "format: 2"), "it has format 2, and this version reads 1"),
        (replaced("Linear(2)", "Kernel(2)"), "unknown name `Kernel`"),
        (replaced("-9.0", "-8.0"), "its checksum is wrong"),
        (replaced("thorndike_policy", "somebody_else_s_"), "it is not a Thorndike policy"),
    ] {
        let error = refusal(&bytes).unwrap();
        assert!(
            error.starts_with("cannot load the policy: ") && error.contains(expected),
            "{error}"
        );
    }
    assert!((0..clean.len()).all(|len| refusal(&clean[..len]).is_some()));
    let mut rng = Rng::stream(0, "", 0);
    let opened = (0..1000).filter(|_| {
        let mut bytes = clean.clone();
        bytes[rng.below(clean.len())] = b"0123456789e-,()[]\" \xff"[rng.below(20)];
        refusal(&bytes).is_none()
    });
    // Only the checksum's own key, or a byte that was there already, can change unnoticed.
    assert!(opened.count() < 100);
}

#[test]
fn the_example_answers_each_observation_with_an_action() {
    let envs = VecEnv::builder(|| CartPole::default().build());
    let policy = Trainer::new(&envs, &linear_ppo(false), &settings(10)).unwrap().policy().unwrap();
    // It pushes the way that the pole leans.
    let policy = with_arrays(&policy, &[("0.weight", &[0., 0., -1., 0., 0., 0., 1., 0.])]);
    let (file, mut output) = (policy.to_bytes().unwrap(), Vec::new());
    let error = play::play(&file, &b"0 0 0.1 0\n0 0 -0.1 0\n0 0"[..], &mut output).unwrap_err();
    assert_eq!(output, b"[1] []\n[0] []\n");
    assert_eq!(error.to_string(), "expected 4 numbers, found 2");
}

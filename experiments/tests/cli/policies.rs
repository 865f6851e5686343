//! Policy files are complete in themselves, and damaged ones are refused.

use safetensors::SafeTensors;
use thorndike::agents::{Trainer, TrainerSettings, evaluate, ppo::Ppo};
use thorndike::envs::wrappers::{Wrapped, Wrapper};
use thorndike::envs::{Context, Env, EnvConfig, EnvError, Rng, Space, VecEnv, native::CartPole};
use thorndike::{Registry, load_policy, save_policy};

use crate::sandbox::{SHORT, Sandbox};

#[test]
fn the_last_and_best_policies_score_what_the_log_says_and_save_to_the_same_bytes() {
    for dtype in ["dtype=F32", "dtype=F64"] {
        let settings =
            [dtype, "steps=3000", "agent.optimizer.lr=0.05", "evaluation.every=Steps(100)"];
        let run = Sandbox::with(SHORT).train(&settings);
        let scores: Vec<_> =
            run.curve("eval/return_mean").into_iter().map(|point| point.1).collect();
        let (last, best) = (scores[scores.len() - 1], scores.iter().copied().fold(0.0, f64::max));
        assert!(last < best, "the test needs a run whose best policy is not its last: {scores:?}");

        for (file, expected) in [("out/policy.safetensors", last), ("out/best.safetensors", best)] {
            let policy = load_policy(run.path(file), &Registry::standard()).unwrap();
            let seed = Rng::stream(0, "evaluation", 0).bits();
            let envs = VecEnv::builder(|| CartPole::default().build()).num_envs(2).seed(seed);
            assert_eq!(
                evaluate(&policy, envs.start().unwrap(), 2).unwrap().return_mean(),
                expected
            );
            save_policy(&policy, run.path("again")).unwrap();
            assert!(
                std::fs::read(run.path("again")).unwrap() == std::fs::read(run.path(file)).unwrap()
            );
        }
    }
}

#[test]
fn a_damaged_foreign_or_newer_policy_is_refused() {
    let run = Sandbox::with(SHORT).train(&[]);
    let clean = run.weights();
    let load = |bytes: &[u8]| {
        std::fs::write(run.path("damaged"), bytes).unwrap();
        load_policy(run.path("damaged"), &Registry::standard()).map_err(|error| error.to_string())
    };
    let replaced = |from: &str, to: &str| {
        let at = clean.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        [&clean[..at], to.as_bytes(), &clean[at + from.len()..]].concat()
    };
    let description = [("thorndike_policy".to_owned(), format!("[{}]", "0,".repeat(200_000)))];
    let no_arrays = std::iter::empty::<(String, safetensors::tensor::TensorView<'_>)>();
    let wordy = safetensors::serialize(no_arrays, Some(description.into())).unwrap();
    for (bytes, expected) in [
        (clean[..clean.len() - 1].to_vec(), "it is damaged, or not safetensors"),
        (SHORT.into(), "it is damaged, or not safetensors"),
        (b"PK\x03\x04\x14\0\0\0data".to_vec(), "it is a zip archive, as Stable-Baselines3"),
        (replaced("thorndike_policy", "somebody_else_s_"), "it is not a Thorndike policy"),
        (replaced("format: 1", "format: 2"), "it has format 2, and this version reads 1"),
        (replaced("Values(1)", "Values(3)"), "its 2 outputs do not fit the actions Discrete(2)"),
        (
            replaced("Discrete(2)", "Discrete(5)"),
            "its 2 outputs do not fit the actions Discrete(5)",
        ),
        (
            replaced("[4], low: [-4.8, -inf,", "[6e7], low: [-4.8,    "),
            "its Box([60000000]) is too large for its arrays",
        ),
        (wordy, "its description is too long for its arrays"),
        (replaced("Linear(20)", "Linear(21)"), "no array `0.weight` of shape [21, 4] is stored"),
        (replaced("Linear(20), Relu", "Linear(9e9),Relu"), "would need"),
        ([&clean[..clean.len() - 4], &f32::NAN.to_le_bytes()].concat(), "is not finite"),
        ([&clean[..clean.len() - 64], &[0; 64]].concat(), "its checksum is wrong"),
        (replaced("-4.8", "-4.7"), "its checksum is wrong"),
        (replaced("Relu", "Gelu"), "its checksum is wrong"),
    ] {
        let error = load(&bytes).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }

    let mut rng = Rng::stream(0, "mutations", 0);
    let header_len = 8 + u64::from_le_bytes(clean[..8].try_into().unwrap()) as usize;
    for _ in 0..1000 {
        let mut bytes = clean.clone();
        bytes[rng.below(header_len)] = b"0123456789e-,()[]\" \xff"[rng.below(20)];
        assert!(load(&bytes).err().is_none_or(|error| error.starts_with("cannot load the policy")));
    }
}

#[test]
fn a_policy_that_another_tool_rewrites_opens_if_it_is_unchanged_or_drops_its_checksum() {
    let run = Sandbox::with(SHORT).train(&[]);
    let mut bytes = run.weights();
    let notes = SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap();
    let opens = |bytes: &[u8], notes| {
        let arrays = SafeTensors::deserialize(bytes).unwrap().tensors();
        safetensors::serialize_to_file(arrays, Some(notes), &run.path("rewritten")).unwrap();
        load_policy(run.path("rewritten"), &Registry::standard()).is_ok()
    };
    assert!(opens(&bytes, notes.clone()));
    let end = bytes.len();
    bytes[end - 4..].fill(0);
    assert!(!opens(&bytes, notes.clone()));
    assert!(opens(&bytes, notes.into_iter().filter(|note| note.0 == "thorndike_policy").collect()));
}

#[test]
fn the_description_of_a_wide_box_is_short() {
    const ENTRIES: usize = 100_000;

    struct Widened;

    impl<E: Env> Wrapper<E> for Widened {
        fn observation_space(&self, _: &E) -> Space {
            Space::array(&[ENTRIES], -1.0, f32::INFINITY)
        }

        fn reset(&mut self, _: &mut E, context: &mut Context<'_>) -> Result<(), EnvError> {
            context.observe(&vec![0.0f32; ENTRIES])
        }
    }

    let envs =
        VecEnv::builder(|| CartPole::default().build().map(|env| Wrapped::boxed(Widened, env)));
    let mut ppo = Ppo::default();
    (ppo.network, ppo.rollout_steps, ppo.batch_size) = (Vec::new(), 2, 2);
    let policy = Trainer::new(&envs, &ppo, &TrainerSettings::new(2)).unwrap().policy().unwrap();
    let sandbox = Sandbox::with("");
    save_policy(&policy, sandbox.path("wide")).unwrap();
    let bytes = std::fs::read(sandbox.path("wide")).unwrap();
    assert!(u64::from_le_bytes(bytes[..8].try_into().unwrap()) < 1000);
    let loaded = load_policy(sandbox.path("wide"), &Registry::standard()).unwrap();
    assert!(loaded.observation_layout() == policy.observation_layout());
}

//! Saving and loading vector envs.

use std::sync::Arc;

use thorndike_envs::native::*;
use thorndike_envs::wrappers::*;
use thorndike_envs::*;

pub fn builders() -> impl Iterator<Item = VecEnvBuilder> {
    let mut bit_flipping = BitFlipping::default();
    bit_flipping.bits = 40;
    let configs: [Arc<dyn EnvConfig>; 9] = [
        Arc::new(CartPole::default()),
        Arc::new(Acrobot::default()),
        Arc::new(MountainCar::default()),
        Arc::new(MountainCarContinuous::default()),
        Arc::new(Pendulum::default()),
        Arc::new(FrozenLake::default()),
        Arc::new(Taxi::default()),
        Arc::new(Catch::default()),
        Arc::new(bit_flipping),
    ];
    configs.into_iter().map(|config| {
        let wrappers: [Box<dyn WrapperConfig>; 4] = [
            Box::new(ActionRepeat(2)),
            Box::new(TimeLimit(17)),
            Box::new(ClipReward(0.5)),
            Box::new(HideObservation(vec![])),
        ];
        let wrapped = move || wrappers.iter().try_fold(config.build()?, |env, by| by.wrap(env));
        VecEnv::builder(wrapped).num_envs(4).workers(Some(0))
    })
}

pub fn play(envs: &mut VecEnv, steps: usize) -> Result<Vec<Steps>, Fault> {
    let mut actions = Batch::zeros(envs.action_layout(), envs.num_envs());
    let mut rng = Rng::stream(0, "test", 0);
    let step = |_| {
        for env in 0..envs.num_envs() {
            actions.randomize(env, envs.last().observations.row(env), &mut rng);
        }
        envs.step(&actions).cloned()
    };
    (0..steps).map(step).collect()
}

fn save(envs: &mut VecEnv) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let mut state = State::saving(&mut snapshot);
    envs.state(&mut state).unwrap();
    assert_eq!(state.losses(), [""; 0]);
    snapshot
}

#[test]
fn loaded_envs_go_on_identically_under_any_worker_count() {
    for (builder, (saver, loader)) in builders().flat_map(|b| [(b.clone(), (0, 3)), (b, (2, 0))]) {
        let mut envs = builder.clone().workers(Some(saver)).start().unwrap();
        play(&mut envs, 25).unwrap();
        let mut snapshot = save(&mut envs);
        let mut loaded = builder.seed(9).workers(Some(loader)).start().unwrap();
        loaded.state(&mut State::loading(&mut snapshot)).unwrap();
        assert!(loaded.restarted().is_empty() && loaded.last() == envs.last());
        assert!(save(&mut loaded) == snapshot);
        assert!(play(&mut loaded, 40).unwrap() == play(&mut envs, 40).unwrap());
    }
}

/// Changes one byte of one of the entries that pass through it.
struct Damaged<'a>(&'a mut Snapshot, &'a mut Rng);

impl StateReader for Damaged<'_> {
    fn find(&self, name: &str) -> Option<SavedEntry> {
        self.0.find(name)
    }

    fn read(&mut self, name: &str, bytes: &mut [u8]) -> Result<(), StateError> {
        self.0.read(name, bytes)?;
        if !bytes.is_empty() && self.1.chance(if name == "envs" { 0.9 } else { 0.05 }) {
            let bound = [24, 256][self.1.below(2)];
            bytes[self.1.below(bytes.len())] = self.1.below(bound) as u8;
        }
        Ok(())
    }
}

#[test]
fn damaged_state_is_refused_or_harmless() {
    let mut rng = Rng::stream(0, "damage", 0);
    for builder in builders().map(|builder| builder.num_envs(1)) {
        let mut envs = builder.start().unwrap();
        play(&mut envs, 3).unwrap();
        let (mut snapshot, mut refused) = (save(&mut envs), 0);
        for _ in 0..1500 {
            let mut envs = builder.start().unwrap();
            match envs.state(&mut State::loading(&mut Damaged(&mut snapshot, &mut rng))) {
                Err(_) => refused += 1,
                Ok(()) => {
                    let fault = play(&mut envs, 5).err().map(|fault| fault.to_string());
                    assert!(fault.as_ref().is_none_or(|text| !text.contains("panic")), "{fault:?}");
                }
            }
        }
        assert!(refused > 500, "{refused}");
    }
}

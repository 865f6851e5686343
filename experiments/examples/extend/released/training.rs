//! Training from code: every setting, a loop of one's own, and a run in a folder.

use std::error::Error;

use thorndike::agents::dqn::{Dqn, Loss};
use thorndike::agents::network::{Gru, LayerSpec, Memory, Relu, mlp};
use thorndike::agents::ppo::Ppo;
use thorndike::agents::sac::{Sac, Temperature};
use thorndike::agents::{
    AdamSettings, Matrix, Named, OptimizerConfig, Policy, Replay, RmsPropSettings, Schedule,
    SgdSettings, Target, Trainer, TrainerSettings, evaluate,
};
use thorndike::engine::prelude::{AnyDevice, Cpu, Precision, ZerosTensor};
use thorndike::envs::native::{CartPole, Pendulum};
use thorndike::envs::wrappers::TimeLimit;
use thorndike::envs::{Batch, EnvConfig, Snapshot, State, VecEnv};
use thorndike::{
    CheckpointInterval, Device, Dtype, Every, Experiment, Registry, RunOptions, Status, Summary,
    Trained, Which, load_policy, save_policy, study, train,
};

type Checked = Result<(), Box<dyn Error>>;

fn dqn() -> Dqn {
    let mut sgd = SgdSettings::default();
    (sgd.lr, sgd.momentum, sgd.nesterov, sgd.weight_decay) = (1e-3.into(), 0.9, true, 0.0);
    let mut dqn = Dqn::default();
    (dqn.network, dqn.optimizer) = (mlp(&[4], Named::new(Relu)), OptimizerConfig::Sgd(sgd));
    (dqn.gamma, dqn.batch_size, dqn.max_grad_norm, dqn.n_step) = (0.9, 4, None, 2);
    dqn.replay = Replay::Prioritized { capacity: 50, alpha: 0.5, beta: Schedule::Constant(0.5) };
    (dqn.learning_starts, dqn.train_every, dqn.gradient_steps) = (10, 2, 1);
    (dqn.target, dqn.epsilon) = (Target::Copy { every: 10 }, Schedule::linear(1.0, 0.1, 0.5));
    (dqn.loss, dqn.quantiles) = (Loss::Huber, Some(3));
    (dqn.double, dqn.dueling, dqn.noisy) = (true, true, true);
    dqn
}

fn ppo() -> Ppo {
    let mut adam = AdamSettings::default();
    (adam.lr, adam.betas, adam.eps, adam.weight_decay) = (1e-3.into(), [0.9, 0.99], 1e-5, 0.0);
    let mut ppo = Ppo::default();
    (ppo.network, ppo.critic_network) = (vec![LayerSpec::new(Gru(3))], Some(Vec::new()));
    (ppo.optimizer, ppo.critic_optimizer) = (OptimizerConfig::Adam(adam), None);
    (ppo.gamma, ppo.batch_size, ppo.max_grad_norm, ppo.shared) = (0.9, 10, Some(1.0), false);
    (ppo.rollout_steps, ppo.epochs, ppo.gae_lambda, ppo.sequence_length) = (10, 1, 0.9, Some(5));
    (ppo.clip, ppo.value_clip, ppo.entropy_coef) = (0.1.into(), Some(1.0), 0.01.into());
    (ppo.value_coef, ppo.target_kl, ppo.normalize_advantage, ppo.initial_std) =
        (1.0, None, false, 0.5);
    ppo
}

fn sac() -> Sac {
    let mut rms = RmsPropSettings::default();
    (rms.lr, rms.alpha, rms.eps) = (1e-3.into(), 0.9, 1e-5);
    (rms.momentum, rms.centered, rms.weight_decay) = (0.0, false, 0.0);
    let mut sac = Sac::default();
    (sac.network, sac.critic_network) = (Vec::new(), None);
    (sac.optimizer, sac.critic_optimizer) =
        (OptimizerConfig::adam(1e-3), Some(OptimizerConfig::RmsProp(rms)));
    (sac.gamma, sac.batch_size, sac.max_grad_norm, sac.n_step) = (0.9, 4, None, 1);
    (sac.replay, sac.target) = (Replay::Uniform { capacity: 50 }, Target::Polyak { tau: 0.1 });
    (sac.learning_starts, sac.train_every, sac.gradient_steps) = (10, 2, 1);
    sac.alpha = Temperature::Auto { initial: 0.5, target_entropy: None };
    sac.noise_correlation = 0.5;
    sac
}

#[test]
fn a_run_is_made_resumed_opened_and_compared() -> Checked {
    let (scratch, registry) = (tempfile::tempdir()?, Registry::standard());
    let (out, elsewhere) = (scratch.path().join("out"), scratch.path().join("file"));
    let mut experiment = Experiment::new(CartPole::default(), dqn(), 20);
    let it = &mut experiment;
    (it.seed, it.device, it.dtype, it.start_from) = (1, Device::Cpu, Dtype::F64, None);
    (it.num_envs, it.frame_stack, it.wrappers) = (2, 2, vec![Named::new(TimeLimit(3))]);
    (it.normalize.observations, it.normalize.rewards) = (true, true);
    (it.workers, it.threads, it.env_timeout) = (Some(0), Some(1), None);
    (it.evaluation.every, it.evaluation.episodes, it.evaluation.max_episode_steps) =
        (Every::AtEnd, 2, 100);
    (it.checkpoint.every, it.checkpoint.keep) = (CheckpointInterval::Seconds(60.0), 1);
    assert_eq!((it.env.name(), it.agent.name()), ("CartPole", "Dqn"));

    let options = RunOptions::default().out(&out).resume(true).quiet(true).registry(&registry);
    let options = options.on_progress(|steps| assert!(steps <= 40));
    let options = options.on_warning(|warning| panic!("{warning}"));
    train(&experiment, &options)?;
    experiment.steps = 40;
    train(&experiment, &options)?;
    let summary = Summary::load(&out)?.ok_or("no summary")?;
    assert_eq!((summary.status, summary.steps, summary.updates), (Status::Finished, 40, 15));
    assert_eq!((summary.return_mean, summary.return_std), (Some(3.0), Some(0.0)));
    assert!(summary.error.is_none() && summary.inexact.is_empty() && summary.folder == out);
    assert!(summary.train_seconds >= summary.phase_seconds.envs && summary.steps_per_second > 0.0);
    let stored = Experiment::load(out.join("experiment.ron"), &registry)?;
    assert_eq!(stored.to_ron()?, experiment.to_ron()?);

    let trained = Trained::open(&out, Which::Best, &registry)?;
    assert_eq!((trained.evaluate()?.return_mean(), trained.experiment.seed), (3.0, 1));
    trained.export_onnx(&elsewhere)?;
    assert_eq!(std::fs::read(&elsewhere)?, trained.policy.to_onnx()?);
    let recording = trained.record_gif(&elsewhere)?;
    assert!(recording.is_whole && recording.steps == 3);
    save_policy(&trained.policy, &elsewhere)?;
    assert_eq!(load_policy(&elsewhere, &registry)?.arrays()?, trained.policy.arrays()?);

    let comparison = study::compare([&out], &registry)?;
    let run = &comparison.groups[0].runs[0];
    assert_eq!((run.state, run.seed, run.return_mean), (study::RunState::Finished, 1, Some(3.0)));
    Ok(())
}

#[test]
fn a_loop_of_ones_own_saves_loads_and_plays() -> Checked {
    let mut pendulum = Pendulum::default();
    pendulum.max_episode_steps = Some(10);
    let envs = VecEnv::builder(move || pendulum.build()).num_envs(2).seed(3);
    let mut settings = TrainerSettings::new(20);
    (settings.seed, settings.precision, settings.memory) = (1, Precision::F32, 1 << 30);
    let device = AnyDevice::cpu(Cpu::default(), settings.precision);

    for agent in [Named::<dyn thorndike::agents::AgentConfig>::new(ppo()), Named::new(sac())] {
        let mut trainer = Trainer::new(&envs, &*agent, &settings)?;
        assert!(trainer.warnings().is_empty() && trainer.plan().total_bytes > 0);
        let actor = &trainer.plan().networks[0];
        assert!(actor.field == "network" && actor.layers.iter().any(|layer| layer.name == "head"));
        while trainer.steps() < settings.steps {
            trainer.iterate()?;
        }
        let ended = trainer.episodes().map(|ended| (ended.step, ended.episode.length));
        assert_eq!(ended.collect::<Vec<_>>(), [(19, 10), (20, 10)]);
        assert!(trainer.take_metrics().any(|it| it.tag == "losses/entropy" && it.mean.is_finite()));
        assert!(trainer.updates() > 0 && trainer.phases().updating > 0.0);

        let (mut snapshot, mut twin) =
            (Snapshot::default(), Trainer::new(&envs, &*agent, &settings)?);
        trainer.state(&mut State::saving(&mut snapshot))?;
        twin.state(&mut State::loading(&mut snapshot))?;
        let (policy, loaded) = (trainer.policy()?, twin.policy()?);
        let restored = Policy::restore(loaded.spec(), loaded.arrays()?, &device)?;
        let score = |policy| Ok::<_, Box<dyn Error>>(evaluate(policy, envs.start()?, 2)?.episodes);
        assert_eq!(score(&restored)?, score(&policy)?);

        let mut played = envs.start()?;
        let mut actions = Batch::zeros(played.action_layout(), 2);
        let mut player = policy.player(2);
        actions
            .values_mut::<f32>()
            .copy_from_slice(player.act(&played.last().observations)?.values());
        assert!(played.step(&actions)?.outcomes.iter().all(|it| it.reward < 0.0 && !it.terminated));

        let network = policy.network();
        let memory = Memory::new(device.zeros_like(&(2, network.memory_len())), None);
        let features: Matrix = device.zeros_like(&(6, 3));
        let ran = network.forward_sequences(features, &memory)?;
        assert_eq!((ran.outputs.shape().0, ran.memory.shape()), (6, (2, network.memory_len())));
    }
    Ok(())
}

//! Training and scoring in games.

#[path = "../../benches/self_play/connect_four.rs"]
mod connect_four;
#[path = "../../benches/self_play/tic_tac_toe.rs"]
mod tic_tac_toe;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use thorndike::agents::{Output, Policy, Trainer, evaluate};
use thorndike::envs::game::{Game, GameConfig, GameContext, Match, Moves, Seat};
use thorndike::envs::{
    Batch, Context, EnvError, Mask, SettingError, Space, State, StateError, VecEnv,
};
use thorndike::{Experiment, Registry, Status};

use crate::resume::run_until;
use crate::sandbox::Sandbox;
use crate::walk::crowd::Crowd;
use connect_four::{Board, Scripted};

const SHORT: &str = "(env: TicTacToe, steps: 600, num_envs: 4, self_play: (every: Steps(100)),
    agent: Ppo(network: [Linear(8), Tanh], rollout_steps: 10, batch_size: 40, epochs: 1),
    evaluation: (every: AtEnd, episodes: 40))";

/// Games of one or two steps, in which a seat observes only its own number.
#[derive(Clone, Serialize, Deserialize)]
struct Tiny(Kind);

#[derive(Clone, Serialize, Deserialize)]
enum Kind {
    /// The first seat takes 0.5 with action 0. After action 1, any move of the second seat wins.
    Trap,
    /// Both move at once, and each is paid 1 for this action.
    Dominant(usize),
    /// A simultaneous game in which only the first seat plays.
    Solo,
}

impl GameConfig for Tiny {
    fn build_game(&self) -> Result<Box<dyn Game>, SettingError> {
        Ok(Box::new(self.clone()))
    }
}

impl Game for Tiny {
    fn seats(&self) -> Vec<Seat> {
        ["a", "b"].map(|name| Seat::new(name, Space::Discrete(2), Space::Discrete(2))).into()
    }

    fn is_simultaneous(&self) -> bool {
        !matches!(self.0, Kind::Trap)
    }

    fn reset(&mut self, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        (0..=matches!(self.0, Kind::Dominant(_)).into()).for_each(|seat| context.give_turn(seat));
        Ok(())
    }

    fn step(&mut self, moves: Moves<'_>, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        let actions = [moves.of(0).discrete()?, moves.of(1).discrete()?];
        let rewards = match self.0 {
            Kind::Dominant(best) => actions.map(|action| f64::from(action == best)),
            Kind::Solo => [1.0, 0.0],
            Kind::Trap if context.is_moving(1) => [-1.0, 1.0],
            Kind::Trap if actions[0] == 0 => [0.5, -0.5],
            Kind::Trap => {
                context.give_turn(1);
                return Ok(());
            }
        };
        (0..2).for_each(|seat| context.reward(seat, rewards[seat]));
        context.end();
        Ok(())
    }

    fn observe(&self, seat: usize, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[if self.is_simultaneous() { 0 } else { seat as u32 }])
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), StateError> {
        Ok(())
    }
}

fn registry() -> Registry {
    Registry::standard().env::<Tiny>().env::<Crowd>()
}

fn parse(fields: &str) -> Experiment {
    Experiment::parse(&format!("({fields}, threads: 1)"), &registry()).unwrap()
}

fn advance(trainer: &mut Trainer, steps: u64) {
    while trainer.steps() < steps {
        trainer.iterate().unwrap();
    }
}

fn trained(fields: &str) -> Policy {
    let experiment = parse(fields);
    let mut trainer = experiment.trainer(&registry()).unwrap();
    advance(&mut trainer, experiment.steps);
    trainer.policy().unwrap()
}

fn json(sandbox: &Sandbox, arguments: &[&str]) -> (Value, String) {
    let finished = sandbox.thorndike(&[&["eval", "out", "--json"], arguments].concat());
    finished.assert_success();
    (serde_json::from_str(&finished.stdout).unwrap(), finished.stderr)
}

#[test]
fn scoring_a_seat_that_never_plays_is_an_error() {
    let policy = trained("env: Tiny(Solo), steps: 1, agent: Dqn(network: [])");
    let envs = VecEnv::of(Arc::new(Tiny(Kind::Solo))).start().unwrap();
    let error = evaluate(&policy, envs, 2).unwrap_err().to_string();
    assert!(error.starts_with("env 1 cannot be scored: it has been idle for 100000"), "{error}");
}

#[test]
fn the_value_of_a_move_is_the_loss_that_the_opponents_reply_brings() {
    let policy = trained(
        "env: Tiny(Trap), steps: 3000, num_envs: 4, self_play: (every: Steps(500), epsilon: 1),
         agent: Dqn(network: [], optimizer: Adam(lr: Linear(start: 0.03, end: 0)), gamma: 0.5,
                    epsilon: 1, learning_starts: 100, batch_size: 32)",
    );
    let mut game = Match::new(Tiny(Kind::Trap), 0).unwrap();
    let mut player = policy.player(1).with_outputs(&[Output::QValues]).unwrap();
    for (seat, expected) in [[0.5, -1.0], [1.0, 1.0]].into_iter().enumerate() {
        player.act(&game.observation(seat)).unwrap();
        let found = player.output(Output::QValues).unwrap();
        assert!((0..2).all(|action| (found[action] - expected[action]).abs() < 0.01), "{found:?}");
        game.play_discrete(1).unwrap();
    }
}

/// The only snapshot is taken before any learning, and plays the wrong action. The learner then
/// beats it, and draws with itself.
#[test]
fn opponents_are_the_latest_policy_a_snapshot_or_random_by_their_chances() {
    let fields = |best, self_play| {
        format!(
            "env: Tiny(Dominant({best})), steps: 7900, num_envs: 20, self_play: (every: Steps(4000), {self_play}),
             agent: Dqn(network: [], optimizer: Adam(lr: 0.05), learning_starts: 4000, batch_size: 16,
                        epsilon: Linear(start: 1, end: 0, steps: 5000))"
        )
    };
    let untrained = parse(&fields(0, "")).trainer(&registry()).unwrap().policy().unwrap();
    let seen = Match::new(Tiny(Kind::Dominant(0)), 0).unwrap().observation(0);
    let best = 1 - untrained.player(1).act(&seen).unwrap().values::<u32>()[0];
    for (self_play, wins) in [
        ("latest: 1", 0.0),
        ("latest: 0.7", 0.3),
        ("latest: 0", 1.0),
        ("latest: 1, epsilon: 0.4", 0.2),
    ] {
        let mut trainer = parse(&fields(best, self_play)).trainer(&registry()).unwrap();
        advance(&mut trainer, 5500);
        trainer.take_metrics().for_each(drop);
        advance(&mut trainer, 7900);
        let found = trainer.take_metrics().find(|it| it.tag == "episode/win_rate").unwrap().mean;
        assert!((found - wins).abs() < 0.03, "{self_play}: {found}");
    }
}

#[test]
fn steps_count_the_moves_of_seats_that_are_still_in_their_games() {
    let fields = "env: Crowd(simultaneous: true), steps: 2000, agent: Dqn(learning_starts: 5000)";
    let mut trainer = parse(fields).trainer(&registry()).unwrap();
    let (mut moves, mut last_step, mut games) = (0, 0, 0);
    while games < 100 {
        trainer.iterate().unwrap();
        for ended in trainer.episodes() {
            assert!((last_step + 1..=trainer.steps()).contains(&ended.step));
            (moves, last_step) = (moves + ended.episode.length, ended.step);
        }
        let infos = trainer.episodes().flat_map(|ended| ended.episode.infos);
        if infos.into_iter().any(|info| info.name == "team_return") {
            assert_eq!(trainer.steps(), moves);
            games += 1;
        }
    }
}

#[test]
fn games_give_the_same_bits_under_any_workers_and_threads_and_after_resumes() {
    let ppo = "Ppo(network: [Linear(8), Gru(4)], rollout_steps: 8, batch_size: 16, epochs: 1)";
    let off_policy = "network: [Linear(8)], learning_starts: 50, batch_size: 16, train_every: 8,
        replay: Prioritized(capacity: 200)";
    let pool = "self_play: (snapshots: 3, every: Steps(60), latest: 0.3, epsilon: 0.1)";
    for fields in [
        format!("env: ConnectFour, {pool}, frame_stack: 2, agent: {ppo}"),
        format!("env: TicTacToe, normalize: (observations: true), agent: Dqn({off_policy})"),
        format!("env: Crowd(simultaneous: true), agent: Dqn({off_policy}, n_step: 3)"),
        format!("env: Crowd(continuous: true), {pool}, dtype: F64, agent: Sac({off_policy})"),
        format!("env: Crowd(simultaneous: true, continuous: true), {pool}, agent: {ppo}"),
    ] {
        let common = "steps: 600, num_envs: 5, evaluation: (every: Steps(200), episodes: 7)";
        let mut experiment = parse(&format!("{fields}, {common}"));
        let (unbroken, broken) = (Sandbox::with(""), Sandbox::with(""));
        experiment.workers = Some(0);
        assert_eq!(run_until(&unbroken, &experiment, u64::MAX), Status::Finished);
        for (stop, workers, threads) in [(100, 2, 2), (350, 0, 1), (u64::MAX, 3, 2)] {
            (experiment.workers, experiment.threads) = (Some(workers), Some(threads));
            run_until(&broken, &experiment, stop);
        }
        assert!(broken.results() == unbroken.results(), "{fields}");
    }
}

#[test]
fn a_branch_may_keep_fewer_snapshots_or_none() {
    let sandbox = Sandbox::with(SHORT).train(&[]);
    for (out, change) in [("fewer", "self_play.snapshots=2"), ("none", "self_play=None")] {
        let arguments =
            ["e.ron", "--from", "out", "--out", out, "--set", "steps=900", "--set", change];
        sandbox.run(&arguments).assert_success();
    }
}

#[test]
fn a_team_logs_the_return_of_each_seat_and_their_sum() {
    let sandbox = Sandbox::with("");
    let fields = "env: Tiny(Dominant(1)), steps: 1500, num_envs: 2, evaluation: (every: AtEnd),
        agent: Ppo(optimizer: Adam(lr: 0.01), rollout_steps: 32, epochs: 2)";
    run_until(&sandbox, &parse(fields), u64::MAX);
    let figures = &sandbox.summary()["evaluation"];
    let found =
        ["return_mean", "return/a", "return/b", "team_return"].map(|it| figures[it].as_f64());
    assert_eq!(found, [1.0, 1.0, 1.0, 2.0].map(Some));
    assert!(figures.get("win_rate").is_none());
    assert!(sandbox.curve("episode/team_return").last().unwrap().1 > 1.8);
}

#[test]
fn two_runs_are_set_against_each_other_from_both_seats() {
    let sandbox = Sandbox::with(SHORT).train(&[]);
    let own = &sandbox.summary()["evaluation"];
    let rate = |name: &str| own[name].as_f64().unwrap();
    assert!((rate("win_rate") + rate("draw_rate") + rate("loss_rate") - 1.0).abs() < 1e-9);
    assert!((rate("win_rate") - rate("loss_rate") - rate("return_mean")).abs() < 1e-9);
    assert!(
        (rate("win_rate/player_1") + rate("win_rate/player_2") - 2.0 * rate("win_rate")).abs()
            < 1e-9
    );

    // A greedy policy meets itself in one game, which it sees from both sides.
    let (itself, warnings) = json(&sandbox, &["--against", "out", "--episodes", "32"]);
    assert_eq!((&itself["return_mean"], &itself["win_rate"]), (&0.0.into(), &itself["loss_rate"]));
    assert!(warnings.contains("it may be one game repeated"), "{warnings}");

    sandbox.run(&["e.ron", "--out", "other", "--seed", "1", "--quiet"]).assert_success();
    let varied = ["--episodes", "200", "--set", "evaluation.opening_moves=3"];
    let (report, warnings) = json(&sandbox, &[&["--against", "other"], &varied[..]].concat());
    let [low, high] = [0, 1].map(|end| report["win_rate_interval"][end].as_f64().unwrap());
    assert!((low..high).contains(&report["win_rate"].as_f64().unwrap()) && high - low < 0.14);
    assert_eq!(warnings, "");
    let setting = ["--set", r#"evaluation.opponent=Policy("other/policy.safetensors")"#];
    assert_eq!(json(&sandbox, &[&setting[..], &varied].concat()).0, report);

    let shown =
        sandbox.thorndike(&["eval", "out", "--against", "other", "--sample", "--gif", "a.gif"]);
    assert!(["Wins:", "95% interval", "As player_2: "].iter().all(|it| shown.stdout.contains(it)));
    assert!(shown.stderr.contains("Recorded the first episode"), "{}", shown.stderr);
}

#[test]
fn a_score_that_says_nothing_of_the_policy_gets_a_warning() {
    let zero_sum = Sandbox::with(SHORT).run_with(&["self_play=None", "evaluation.sample=true"]);
    assert!(zero_sum.stderr.contains("their returns add up to 0"), "{}", zero_sum.stderr);

    let sandbox = Sandbox::with(SHORT).train(&[]);
    let (_, warnings) = json(&sandbox, &["--set", "evaluation.opening_moves=9"]);
    assert!(warnings.contains("some games end within their random opening"), "{warnings}");
    assert_eq!(json(&sandbox, &["--against", "Random"]), json(&sandbox, &[]));
}

#[test]
fn a_changed_opponent_makes_the_run_choose_its_best_policy_afresh() {
    let [first, second] = ["seed=1", "seed=2"].map(|seed| Sandbox::with(SHORT).train(&[seed]));
    let against = format!("evaluation.opponent=Policy({:?})", first.path("out"));
    let sandbox = Sandbox::with(SHORT).train(&[&against]);
    let warning = "its policy file has changed";
    let same = sandbox.resume(&[&against, "steps=800"]);
    assert!(!same.stderr.contains(warning), "{}", same.stderr);
    let [from, to] = [&second, &first].map(|run| run.path("out/policy.safetensors"));
    std::fs::copy(from, to).unwrap();
    let changed = sandbox.resume(&[&against, "steps=1000"]);
    assert!(changed.stderr.contains(warning), "{}", changed.stderr);
}

#[test]
fn settings_that_do_not_fit_a_game_are_refused_by_name() {
    let four = Sandbox::with(SHORT).train(&["env=ConnectFour", "steps=40", "self_play.latest=1"]);
    let misfit = format!("evaluation.opponent=Policy({:?})", four.path("out"));
    let one_player = "needs a game with two or more seats, and this env has one player";
    let alone = |setting| vec!["env=CartPole", "self_play=None", setting];
    for (settings, expected) in [
        (vec!["env=CartPole"], format!("self_play: {one_player}")),
        (alone("evaluation.opponent=Random"), format!("evaluation.opponent: {one_player}")),
        (alone("evaluation.opening_moves=2"), format!("evaluation.opening_moves: {one_player}")),
        (vec![&misfit], "evaluation.opponent: it does not fit the game: its observations".into()),
        (vec![r#"evaluation.opponent=Policy("x")"#], "evaluation.opponent: cannot load".into()),
        (
            vec!["self_play=None", r#"evaluation.best_by="win_rate""#],
            "`win_rate` needs an opponent".into(),
        ),
        (vec!["self_play.latest=1.5"], "self_play.latest: ".into()),
        (vec!["self_play.epsilon=-1"], "self_play.epsilon: ".into()),
        (vec!["self_play.snapshots=0"], "self_play.snapshots: ".into()),
        (vec!["self_play.every=Steps(0)"], "self_play.every: ".into()),
        (vec!["wrappers=[ActionRepeat(2)]"], "wrappers.0: it does not work on a game".into()),
        (vec!["agent=Sac"], "this agent needs continuous actions".into()),
    ] {
        Sandbox::with(SHORT).run_with(&settings).assert_refused(&expected);
    }
    let late = Sandbox::with(SHORT).run_with(&["self_play.every=Steps(600)"]);
    assert!(late.stderr.contains("before any snapshot is played"), "{}", late.stderr);
}

#[test]
fn self_play_learns_tic_tac_toe_without_a_line_that_loses() {
    let lines_lost = |choose: &mut tic_tac_toe::Choose<'_>| {
        [0, 1].map(|seat| tic_tac_toe::all_lines(seat, choose).unwrap()[2])
    };
    let mut first_free = |seen: &Batch| {
        Ok(Mask::of(seen.row(0)).unwrap().legal().position(|legal| legal).unwrap() as u32)
    };
    assert!(lines_lost(&mut first_free).iter().all(|&lost| lost > 0));

    let text = include_str!("../../zoo/self-play-tic-tac-toe.ron");
    let mut experiment = Experiment::parse(text, &registry()).unwrap();
    experiment.set("env", "TicTacToe", &registry()).unwrap();
    (experiment.seed, experiment.threads) = (1001, Some(1));
    let mut trainer = experiment.trainer(&registry()).unwrap();
    advance(&mut trainer, experiment.steps);
    let mut player = trainer.policy().unwrap().into_player(1);
    assert_eq!(lines_lost(&mut |seen| Ok(player.act(seen)?.values::<u32>()[0])), [0, 0]);
}

#[test]
fn the_scripted_connect_four_players_see_as_far_as_they_should() {
    let best_after = |columns: &[u32]| {
        let mut game = Match::new(thorndike::envs::native::ConnectFour::default(), 0).unwrap();
        columns.iter().for_each(|&column| game.play_discrete(column).unwrap());
        let board = Board::of(game.observation(columns.len() % 2).values());
        [Scripted::WinOrBlock, Scripted::Minimax(4)].map(|player| player.best_columns(board))
    };
    let all = Vec::from_iter(0..7);
    assert_eq!(best_after(&[]), [all.clone(), all.clone()]);
    assert_eq!(best_after(&[0, 1, 0, 1, 0]), [[0], [0]], "a block");
    assert_eq!(best_after(&[0, 1, 0, 1, 0, 1]), [[0], [0]], "a win before a block");
    assert_eq!(best_after(&[0, 1, 1, 2, 3, 2, 2, 3, 6, 3]), [[3], [3]], "a diagonal");
    assert_eq!(best_after(&[2, 2, 3]), [all.clone(), vec![1, 4]], "an open three is stopped");
    assert_eq!(best_after(&[2, 2, 3, 3]), [all, vec![1, 4]], "an open three is made");

    let untrained = trained("env: ConnectFour, steps: 1, agent: Dqn");
    let means = connect_four::score(&untrained, Scripted::Minimax(4), 40).unwrap().info_means();
    assert!(means["loss_rate"] > 0.9, "{means:?}");
}

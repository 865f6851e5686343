//! Tiny games whose every transition is known.

use std::sync::{Arc, Mutex};

use thorndike_envs::game::{
    Game, GameConfig, GameContext, Match, Moves, RandomOpponents, Seat, check_game,
};
use thorndike_envs::native::{CartPole, ConnectFour, TicTacToe};
use thorndike_envs::wrappers::{ActionRepeat, ClipReward, HideObservation, TimeLimit};
use thorndike_envs::{
    Batch, Context, EnvError, Rng, SettingError, Snapshot, Space, State, StateError, Steps,
    Supervisor, VecEnv, VecEnvBuilder,
};

/// What happens in a game's reset, which is call 0, and in each of its steps.
type Script = fn(usize, &mut GameContext<'_>);

/// A seat observes the number of the call, and its own.
#[derive(Clone)]
struct Scripted {
    seats: Vec<Seat>,
    is_simultaneous: bool,
    script: Script,
    call: usize,
}

fn turn_based(seats: usize, script: Script) -> Scripted {
    let observations =
        Space::dict([("seen", Space::array(&[2], 0.0, 1e6)), ("mask", Space::Mask(2))]);
    let seat = |seat| Seat::new(["a", "b", "c"][seat], observations.clone(), Space::Discrete(2));
    Scripted { seats: (0..seats).map(seat).collect(), is_simultaneous: false, script, call: 0 }
}

fn simultaneous(seats: usize, script: Script) -> Scripted {
    Scripted { is_simultaneous: true, ..turn_based(seats, script) }
}

impl GameConfig for Scripted {
    fn build_game(&self) -> Result<Box<dyn Game>, SettingError> {
        Ok(Box::new(self.clone()))
    }
}

impl Game for Scripted {
    fn seats(&self) -> Vec<Seat> {
        self.seats.clone()
    }

    fn is_simultaneous(&self) -> bool {
        self.is_simultaneous
    }

    fn reset(&mut self, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        self.call = 0;
        (self.script)(0, context);
        Ok(())
    }

    fn step(&mut self, moves: Moves<'_>, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        for seat in (0..self.seats.len()).filter(|&seat| context.is_moving(seat)) {
            assert_eq!(moves.of(seat).discrete()?, 0, "an illegal action reached the game");
        }
        self.call += 1;
        (self.script)(self.call, context);
        Ok(())
    }

    fn observe(&self, seat: usize, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[self.call as f32, seat as f32])?;
        context.observe(&[1u8, 0])
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("call", &mut self.call)
    }
}

/// `a` moves, then `b`, `a` and `b`, whose last move wins.
fn duel(call: usize, context: &mut GameContext<'_>) {
    let rewards = [[0.0, 0.0], [0.5, 16.0], [0.25, 2.0], [0.0, 4.0], [-1.0, 1.0]][call];
    (0..2).for_each(|seat| context.reward(seat, rewards[seat]));
    if call == 4 { context.end() } else { context.give_turn(call % 2) }
}

/// `b` leaves after one step, `c` joins after two, and a time limit cuts `a` and `c` off after four.
fn comings_and_goings(call: usize, context: &mut GameContext<'_>) {
    for seat in 0..3 {
        if context.is_moving(seat) {
            context.reward(seat, [1.0, 10.0, 100.0][seat]);
        }
    }
    match call {
        1 => context.terminate(1),
        4 => (0..3).for_each(|seat| context.truncate(seat)),
        _ => {}
    }
    (0..if call < 2 { 2 } else { 3 }).for_each(|seat| context.give_turn(seat));
}

/// `a` wins with the first move.
fn walkover(call: usize, context: &mut GameContext<'_>) {
    if call == 0 {
        return context.give_turn(0);
    }
    context.reward(0, 1.0);
    context.reward(1, -1.0);
    context.end();
}

fn envs(game: Scripted) -> VecEnvBuilder {
    VecEnv::of(Arc::new(game)).workers(Some(0))
}

fn step(envs: &mut VecEnv) -> Steps {
    envs.step(&Batch::zeros(envs.action_layout(), envs.num_envs())).unwrap().clone()
}

/// Each row's next steps, as `call.seat reward` with `T` for a termination and `C` for a truncation
/// at some call, or `-` if idle.
fn transitions(envs: &mut VecEnv, count: usize) -> Vec<String> {
    let mut rows = vec![Vec::new(); envs.num_envs()];
    for _ in 0..count {
        let (before, steps) = (envs.last().observations.clone(), step(envs));
        for (row, (texts, outcome)) in rows.iter_mut().zip(&steps.outcomes).enumerate() {
            let [seen, last] =
                [&before, &steps.final_observations].map(|batch| batch.row(row).all::<f32>());
            let ending = match (outcome.terminated, outcome.truncated) {
                (true, _) => "T".into(),
                (_, true) => format!("C{}", last[0]),
                _ => String::new(),
            };
            let taken = format!("{}.{} {}{ending}", seen[0], seen[1], outcome.reward);
            texts.push(if outcome.idle { "-".into() } else { taken });
        }
    }
    rows.iter().map(|texts| texts.join(", ")).collect()
}

/// The return of the next episode to end, and what was reported with it.
fn next_episode(envs: &mut VecEnv) -> (f64, String) {
    let episode = std::iter::repeat_with(|| step(envs).episodes).flatten().next().unwrap();
    let infos = episode.infos.iter().filter(|info| info.value != 0.0);
    let infos: Vec<_> = infos.map(|info| format!("{} {}", info.name, info.value)).collect();
    (episode.total_reward, infos.join(", "))
}

#[test]
fn a_transition_runs_to_the_seats_next_turn_and_holds_a_loss_on_the_opponents_move() {
    let mut envs = envs(turn_based(2, duel)).num_envs(2).start().unwrap();
    let [a, b] = ["0.0 0.75, 2.0 -1T", "1.1 6, 3.1 1T"];
    assert_eq!(transitions(&mut envs, 4), [format!("{a}, {b}"), format!("{b}, {a}")]);
}

#[test]
fn a_return_holds_what_came_before_the_first_move_and_decides_the_result() {
    let mut envs = envs(turn_based(2, duel)).start().unwrap();
    let lost = "return/a -0.25, loss_rate 1, loss_rate/a 1";
    assert_eq!(next_episode(&mut envs), (-0.25, lost.into()));
    assert_eq!(next_episode(&mut envs), (23.0, "return/b 23, win_rate 1, win_rate/b 1".into()));
}

#[test]
fn a_seat_has_no_transition_before_it_joins_or_after_it_leaves() {
    let mut envs = envs(simultaneous(3, comings_and_goings)).start().unwrap();
    let expected = [
        "0.0 1, 1.0 1, 2.0 1, 3.0 1C4, 0.0 1",
        "0.1 10T, -, -, -, 0.1 10T",
        "-, -, 2.2 100, 3.2 100C4, -",
    ];
    assert_eq!(transitions(&mut envs, 5), expected);
    let team = "return/a 4, return/b 10, return/c 200, team_return 214";
    assert_eq!(next_episode(&mut envs), (4.0, team.into()));
}

#[test]
fn against_opponents_a_game_is_played_out_after_the_learner_has_left() {
    let builder = envs(simultaneous(3, comings_and_goings)).opponents(Arc::new(RandomOpponents));
    let expected = "0.0 1, 1.0 1, 2.0 1, 3.0 1C4, 0.1 10T, 2.2 100, 3.2 100C4";
    assert_eq!(transitions(&mut builder.start().unwrap(), 7), [expected]);
    let mut envs = builder.start().unwrap();
    next_episode(&mut envs);
    // It led as it left.
    assert_eq!(next_episode(&mut envs), (10.0, "return/b 10, loss_rate 1, loss_rate/b 1".into()));
}

#[test]
fn an_evaluation_of_a_shared_policy_scores_whole_games() {
    let builder = envs(simultaneous(3, comings_and_goings)).evaluating(1);
    let mut envs = builder.shared_policy(Arc::new(RandomOpponents)).start().unwrap();
    let team = "return/a 4, return/b 10, return/c 200, team_return 214";
    for _ in 0..3 {
        assert_eq!(next_episode(&mut envs), (214.0 / 3.0, team.into()));
    }
}

#[test]
fn a_game_that_ends_before_the_learners_turn_is_scored_but_not_learned_from() {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&warnings);
    let supervisor = Supervisor::new(move |it| heard.lock().unwrap().push(it.to_owned()));
    let builder = envs(turn_based(2, walkover)).supervisor(supervisor);
    assert_eq!(transitions(&mut builder.start().unwrap(), 20), [["0.0 1T"; 20].join(", ")]);
    let never = "the game has never given the seat `b` a turn, so nothing is learned from it";
    assert_eq!(*warnings.lock().unwrap(), [never]);

    let mut envs = builder.evaluating(1).start().unwrap();
    assert_eq!([(); 4].map(|()| next_episode(&mut envs).0), [1.0, -1.0, 1.0, -1.0]);
}

#[test]
fn the_opening_is_played_for_the_learner() {
    let mut envs = envs(turn_based(2, duel)).opening_moves(2).start().unwrap();
    assert_eq!(transitions(&mut envs, 2), ["2.0 -1T, 3.1 1T"]);
}

#[test]
fn time_limits_and_clipping_apply_to_a_seats_transitions_and_other_wrappers_are_refused() {
    let limited = |game| envs(game).wrapper(Arc::new(TimeLimit(1)));
    let mut clipped =
        limited(turn_based(2, duel)).wrapper(Arc::new(ClipReward(1.0))).start().unwrap();
    assert_eq!(transitions(&mut clipped, 3), ["0.0 0.75C2, 1.1 1C3, 0.0 0.75C2"]);
    assert_eq!(next_episode(&mut clipped).0, 22.0);
    let mut all_seats = limited(simultaneous(3, comings_and_goings)).start().unwrap();
    assert_eq!(transitions(&mut all_seats, 2), ["0.0 1C1, 0.0 1C1", "0.1 10T, 0.1 10T", "-, -"]);

    let duel = || envs(turn_based(2, duel));
    for wrapped in [
        duel().wrapper(Arc::new(ActionRepeat(2))),
        duel().wrapper(Arc::new(HideObservation(vec![0]))),
    ] {
        let refusal = wrapped.start().unwrap_err().to_string();
        assert!(refusal.starts_with("wrappers.0: it does not work on a game"), "{refusal}");
    }
}

#[test]
fn an_illegal_action_is_a_fault_and_never_reaches_the_game() {
    let mut envs = envs(simultaneous(3, comings_and_goings)).num_envs(2).start().unwrap();
    let mut actions = Batch::zeros(envs.action_layout(), 6);
    // The first is that of a seat that has yet to join.
    actions.values_mut::<u32>().copy_from_slice(&[0, 0, 1, 0, 1, 0]);
    let fault = "env 1 failed at its step 1: the seat `b`: its mask forbids the action [1]";
    assert_eq!(envs.step(&actions).unwrap_err().to_string(), fault);
}

#[test]
fn a_game_that_fails_is_made_anew_once_for_all_its_seats() {
    let unlucky: Script = |call, context| {
        assert!(call != 3 || !context.rng().chance(0.2), "bad luck");
        comings_and_goings(call, context);
    };
    let run = |workers| {
        let supervisor = Supervisor::default();
        supervisor.allow_restarts(100);
        let builder = envs(simultaneous(3, unlucky)).num_envs(3).supervisor(supervisor.clone());
        let mut envs = builder.workers(Some(workers)).start().unwrap();
        (transitions(&mut envs, 20), supervisor.take_restarts())
    };
    let (rows, restarts) = run(0);
    let cut_short = rows.iter().map(|row| row.matches("1.0 1, -, 0.0 1").count()).sum::<usize>();
    assert!(cut_short > 0 && (cut_short..=cut_short + 3).contains(&restarts.len()), "{rows:?}");
    assert_eq!(run(2), (rows, restarts));
}

#[test]
fn games_go_on_alike_from_saved_state_under_any_workers() {
    let builders = [
        envs(simultaneous(3, comings_and_goings)),
        envs(turn_based(2, duel)),
        VecEnv::of(Arc::new(ConnectFour::default())),
    ];
    for builder in builders.map(|builder| builder.num_envs(5)) {
        let mut original = builder.clone().workers(Some(0)).start().unwrap();
        let mut actions = Batch::zeros(original.action_layout(), original.num_envs());
        let (mut rng, mut copy) = (Rng::stream(0, "", 0), builder.start().unwrap());
        for step in 0..60 {
            if step % 7 == 0 {
                let mut snapshot = Snapshot::default();
                original.state(&mut State::saving(&mut snapshot)).unwrap();
                copy = builder.clone().seed(9).workers(Some(step % 4)).start().unwrap();
                copy.state(&mut State::loading(&mut snapshot)).unwrap();
            }
            for row in 0..actions.rows() {
                actions.randomize(row, original.last().observations.row(row), &mut rng);
            }
            let [ours, theirs] = [&mut original, &mut copy].map(|it| it.step(&actions).unwrap());
            assert_eq!(ours.observations, theirs.observations);
            assert_eq!((&ours.outcomes, &ours.episodes), (&theirs.outcomes, &theirs.episodes));
        }
    }
}

#[test]
fn the_checker_passes_sound_games_and_names_each_mistake() {
    assert_eq!(check_game(TicTacToe::default()), [""; 0]);
    assert_eq!(check_game(simultaneous(3, comings_and_goings)), [""; 0]);
    let with_second_seat = |change: fn(&mut Seat)| {
        let mut game = turn_based(2, duel);
        change(&mut game.seats[1]);
        game
    };
    let late_reward: Script = |call, context| {
        comings_and_goings(call, context);
        context.reward(1, 3.0);
    };
    for (game, expected) in [
        (turn_based(0, duel), "the game has no seats"),
        (with_second_seat(|seat| seat.name = "a".into()), "two seats are called `a`"),
        (
            with_second_seat(|seat| seat.observation_space = Space::Discrete(3)),
            "the observations of `a` are Dict(seen: Box([2]), mask: Mask(2)), and those of `b` are Discrete(3)",
        ),
        (
            with_second_seat(|seat| seat.action_space = Space::MultiDiscrete(vec![1, 1])),
            "the actions of `a` are Discrete(2), and those of `b` are MultiDiscrete([1, 1])",
        ),
        (turn_based(2, |_, _| {}), "in reset: the game gave no seat a turn"),
        (turn_based(2, |_, game| game.end()), "1000 games in a row ended before the learner had"),
        (turn_based(2, |_, game| game.give_turn(1)), "has not given the seat `a` a turn in 10000"),
        (turn_based(2, walkover), "has never given the seat `b` a turn"),
        (simultaneous(2, walkover), "has never given the seat `b` a turn"),
        (turn_based(2, |_, game| game.give_turn(2)), "there is no seat 2 among 2"),
        (
            turn_based(2, |call, game| (call..1).for_each(|seat| game.give_turn(seat))),
            "the seat `a`: it has not left, but the game gave no seat a turn",
        ),
        (simultaneous(2, duel), "the seat `a`: it has not left, so a simultaneous game must"),
        (
            simultaneous(3, late_reward),
            "the seat `b`: it was given a reward of 3 after it had left",
        ),
        (turn_based(2, |_, game| game.reward(1, f64::NAN)), "the seat `b`: the reward is NaN"),
        (turn_based(2, |call, game| game.give_turn(call % 2)), "no episode ended"),
    ] {
        let problems = check_game(game);
        assert!(problems.iter().any(|it| it.contains(expected)), "{expected}: {problems:?}");
    }
    assert!(check_game(CartPole::default())[0].starts_with("it is not a game"));
}

#[test]
fn opponents_need_a_second_seat() {
    for alone in [VecEnv::of(Arc::new(CartPole::default())), envs(turn_based(1, walkover))] {
        let refusal = alone.opponents(Arc::new(RandomOpponents)).start().unwrap_err().to_string();
        assert!(refusal.contains("needs a game with two or more seats"), "{refusal}");
    }
}

#[test]
fn a_match_refuses_an_illegal_move_and_goes_on() {
    let mut game = Match::new(ConnectFour::default(), 0).unwrap();
    (0..6).for_each(|_| game.play_discrete(0).unwrap());
    for (column, expected) in [(0, "its mask forbids the action [0]"), (7, "outside 0..7")] {
        assert!(game.play_discrete(column).unwrap_err().to_string().contains(expected));
    }
    for column in [1, 1, 2, 2, 3] {
        game.play_discrete(column).unwrap();
    }
    assert_eq!((game.is_over(), game.rewards()), (true, &[1.0, -1.0][..]));
    assert_eq!(game.play_discrete(4).unwrap_err().to_string(), "the game is over");
}

#[test]
fn every_move_is_drawn_up_to_the_games_end() {
    let mut envs = VecEnv::of(Arc::new(TicTacToe::default())).rendering(true).start().unwrap();
    let mut frames = envs.render_moves(0).unwrap();
    let (mut action, mut rng) = (Batch::zeros(envs.action_layout(), 1), Rng::stream(0, "", 0));
    let episode = loop {
        action.randomize(0, envs.last().observations.row(0), &mut rng);
        let ended = envs.step(&action).unwrap().episodes.first().cloned();
        frames.extend(envs.render_moves(0).unwrap());
        if let Some(episode) = ended {
            break episode;
        }
    };
    // The first seat makes the last move unless it loses.
    let moves = 2 * episode.length - u64::from(episode.total_reward >= 0.0);
    assert_eq!(frames.len() as u64, 1 + moves);
    assert!(frames.windows(2).all(|pair| pair[0] != pair[1]));
}

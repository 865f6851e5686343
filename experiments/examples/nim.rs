//! A game of your own, learned by self-play: `cargo run --example nim`.

use serde::{Deserialize, Serialize};
use thorndike::envs::game::{Game, GameConfig, GameContext, Moves, Seat, check_game};
use thorndike::envs::{Context, EnvError, SettingError, Space, State, StateError};
use thorndike::{Experiment, Registry, RunOptions, train};

const MOST_STONES: u32 = 15;

/// Two seats take one to three stones in turn, and whoever takes the last one wins.
#[derive(Serialize, Deserialize)]
struct Nim;

impl GameConfig for Nim {
    fn build_game(&self) -> Result<Box<dyn Game>, SettingError> {
        Ok(Box::new(Pile { stones: 0 }))
    }
}

struct Pile {
    stones: u32,
}

impl Game for Pile {
    fn seats(&self) -> Vec<Seat> {
        let seen = [("stones", Space::Discrete(MOST_STONES + 1)), ("mask", Space::Mask(3))];
        let seat = |name| Seat::new(name, Space::dict(seen.clone()), Space::Discrete(3));
        vec![seat("first"), seat("second")]
    }

    fn reset(&mut self, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        self.stones = MOST_STONES - context.rng().below(4) as u32;
        context.give_turn(0);
        Ok(())
    }

    fn step(&mut self, moves: Moves<'_>, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        let (mover, other) = if context.is_moving(0) { (0, 1) } else { (1, 0) };
        self.stones -= 1 + moves.of(mover).discrete()? as u32;
        if self.stones > 0 {
            context.give_turn(other);
        } else {
            context.reward(mover, 1.0);
            context.reward(other, -1.0);
            context.end();
        }
        Ok(())
    }

    fn observe(&self, _seat: usize, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[self.stones])?;
        context.observe(&[1, 2, 3].map(|taken| u8::from(taken <= self.stones)))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("stones", &mut self.stones)?;
        match self.stones {
            ..=MOST_STONES => Ok(()),
            _ => Err(state.refuse("stones", "they are too many")),
        }
    }
}

const SETTINGS: &str = "(
    env: Nim, steps: 40_000, num_envs: 16, self_play: (every: Steps(4_000), epsilon: 0.1),
    agent: Ppo(network: [], optimizer: Adam(lr: 0.03), rollout_steps: 32, epochs: 2, entropy_coef: 0.05),
    evaluation: (every: AtEnd, episodes: 400),
)";

/// The share of games that the trained policy wins against a random player.
fn win_rate(options: &RunOptions) -> Result<f64, EnvError> {
    assert_eq!(check_game(Nim), [""; 0]);
    let experiment = Experiment::parse(SETTINGS, &Registry::standard().env::<Nim>())?;
    Ok(train(&experiment, options)?.evaluation["win_rate"])
}

fn main() -> Result<(), EnvError> {
    println!("It wins {:.0}% against a random player.", 100.0 * win_rate(&RunOptions::default())?);
    Ok(())
}

#[test]
fn it_beats_a_random_player() -> Result<(), EnvError> {
    let folder = tempfile::tempdir()?;
    assert!(win_rate(&RunOptions::default().out(folder.path()).quiet(true))? > 0.95);
    Ok(())
}

//! A turn-based game, played move by move and against a scripted opponent.

use std::sync::Arc;

use thorndike::envs::game::{
    Game, GameConfig, GameContext, Match, Moves, OpponentConfig, OpponentSeats, Opponents, Seat,
    Turns, check_game,
};
use thorndike::envs::{Batch, Context, EnvError, SettingError, Space, State, StateError, VecEnv};

use super::Checked;

/// Each seat bids once, and is paid what it bid more than the other.
#[derive(Default)]
struct Auction {
    first_bid: u32,
}

impl GameConfig for Auction {
    fn build_game(&self) -> Result<Box<dyn Game>, SettingError> {
        Ok(Box::new(Self::default()))
    }
}

impl Game for Auction {
    fn seats(&self) -> Vec<Seat> {
        ["first", "second"].map(|it| Seat::new(it, Space::Discrete(3), Space::Discrete(3))).into()
    }

    fn reset(&mut self, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        self.first_bid = 0;
        context.give_turn(0);
        Ok(())
    }

    fn step(&mut self, moves: Moves<'_>, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        if context.is_moving(0) {
            self.first_bid = moves.of(0).discrete()? as u32;
            context.give_turn(1);
        } else {
            let lead = f64::from(self.first_bid) - moves.of(1).discrete()? as f64;
            context.reward(0, lead);
            context.reward(1, -lead);
            context.end();
        }
        Ok(())
    }

    fn observe(&self, _seat: usize, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[self.first_bid])
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("first_bid", &mut self.first_bid)
    }
}

struct AlwaysBids(u32);

impl OpponentConfig for AlwaysBids {
    fn build(&self, _: &OpponentSeats<'_>) -> Result<Box<dyn Opponents>, SettingError> {
        Ok(Box::new(Self(self.0)))
    }
}

impl Opponents for AlwaysBids {
    fn act(&mut self, turns: &mut Turns<'_>) -> Result<(), EnvError> {
        turns.rows().iter().for_each(|&row| turns.actions_mut().row_mut(row)[0] = self.0);
        Ok(())
    }
}

#[test]
fn a_game_is_checked_and_played_move_by_move() -> Checked {
    assert_eq!(check_game(Auction::default()), [""; 0]);
    let mut game = Match::new(Auction::default(), 0)?;
    game.play_discrete(2)?;
    assert_eq!(game.to_move(), [1]);
    assert_eq!(game.observation(1).values::<u32>(), [2]);
    assert!(game.play_discrete(3).is_err());
    game.play_discrete(1)?;
    assert!(game.is_over() && game.returns() == [1.0, -1.0]);
    Ok(())
}

#[test]
fn a_scripted_opponent_plays_the_other_seat() -> Checked {
    let games = VecEnv::of(Arc::new(Auction::default())).num_envs(2);
    let mut games = games.opponents(Arc::new(AlwaysBids(2))).start()?;
    let bids = Batch::zeros(games.action_layout(), 2);
    for _ in 0..4 {
        assert!(games.step(&bids)?.outcomes.iter().all(|it| it.terminated && it.reward == -2.0));
    }
    Ok(())
}

//! Plays a deterministic tic-tac-toe player against every reply.

use thorndike::envs::game::Match;
use thorndike::envs::native::TicTacToe;
use thorndike::envs::{Batch, EnvError, Mask};

/// The square for an observation.
pub type Choose<'a> = dyn FnMut(&Batch) -> Result<u32, EnvError> + 'a;

/// The lines of play that the player in `seat` wins, draws and loses.
pub fn all_lines(seat: usize, choose: &mut Choose<'_>) -> Result<[u32; 3], EnvError> {
    let (mut game, mut counts) = (Match::new(TicTacToe::default(), 0)?, [0; 3]);
    let mut lines = vec![Vec::new()];
    while let Some(line) = lines.pop() {
        game.reset()?;
        line.iter().try_for_each(|&square| game.play_discrete(square))?;
        let Some(&mover) = game.to_move().first() else {
            counts[(1.0 - game.returns()[seat]) as usize] += 1;
            continue;
        };
        let seen = game.observation(mover);
        let squares = if mover == seat {
            vec![choose(&seen)?]
        } else {
            let legal = Mask::of(seen.row(0)).ok_or("there is no mask")?.legal();
            (0..).zip(legal).filter(|square| square.1).map(|square| square.0).collect()
        };
        lines.extend(squares.into_iter().map(|square| [&line[..], &[square]].concat()));
    }
    Ok(counts)
}

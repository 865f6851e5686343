//! Play Connect Four in the terminal, against a run's policy.
//!
//! ```sh
//! thorndike train self-play-connect-four --out runs/four
//! cargo run --example connect_four -- runs/four           # add `second` to move second
//! ```

use std::io::{self, BufRead, Write};
use std::path::Path;
use std::process::ExitCode;

use thorndike::agents::Policy;
use thorndike::envs::EnvError;
use thorndike::envs::game::Match;
use thorndike::envs::native::ConnectFour;
use thorndike::{Registry, load_policy};

const ROWS: usize = 6;
const COLUMNS: usize = 7;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (run, seat) = match &arguments[..] {
        [run] => (run, 0),
        [run, order] if order == "second" => (run, 1),
        _ => {
            eprintln!("usage: connect_four RUN [second]");
            return ExitCode::from(2);
        }
    };
    let played = load_policy(Path::new(run).join("policy.safetensors"), &Registry::standard())
        .map_err(EnvError::from)
        .and_then(|policy| play(&policy, seat, io::stdin().lock(), &mut io::stdout()));
    played
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// One game, in which the person has `seat`.
fn play(
    policy: &Policy,
    seat: usize,
    input: impl BufRead,
    output: &mut impl Write,
) -> Result<(), EnvError> {
    let mut game = Match::new(ConnectFour::default(), 0)?;
    if !policy.accepts(game.observation(0).layout()) {
        return Err("the policy was not trained on Connect Four".into());
    }
    let (mut player, mut lines) = (policy.player(1), input.lines());
    let mut columns: [Vec<char>; COLUMNS] = Default::default();
    while let [mover] = game.to_move()[..] {
        if mover != seat {
            let column = player.act(&game.observation(mover))?.values::<u32>()[0];
            game.play_discrete(column)?;
            columns[column as usize].push('O');
            writeln!(output, "The policy plays {}.", column + 1)?;
            continue;
        }
        write!(output, "{}You are X. Which column? ", drawing(&columns))?;
        output.flush()?;
        let Some(line) = lines.next().transpose()? else { return Ok(writeln!(output)?) };
        let column = line.trim().parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        match column.filter(|&column| column < COLUMNS && columns[column].len() < ROWS) {
            Some(column) => {
                game.play_discrete(column as u32)?;
                columns[column].push('X');
            }
            None => writeln!(output, "Choose a column from 1 to {COLUMNS} that has room.")?,
        }
    }
    let result = match game.returns()[seat] {
        0.0 => "It is a draw.",
        ..0.0 => "The policy wins.",
        _ => "You win.",
    };
    Ok(writeln!(output, "{}{result}", drawing(&columns))?)
}

fn drawing(columns: &[Vec<char>; COLUMNS]) -> String {
    let row = |height: usize| {
        let squares =
            columns.iter().map(|pieces| format!(" {}", pieces.get(height).unwrap_or(&'.')));
        squares.chain(["\n".into()]).collect::<String>()
    };
    format!("\n{} 1 2 3 4 5 6 7\n", (0..ROWS).rev().map(row).collect::<String>())
}

#[test]
fn a_game_is_played_to_its_end_whatever_is_typed() -> Result<(), EnvError> {
    let registry = Registry::standard();
    let untrained = |env| -> Result<_, EnvError> {
        let settings = format!("(env: {env}, steps: 1, agent: Ppo)");
        Ok(thorndike::Experiment::parse(&settings, &registry)?.trainer(&registry)?.policy()?)
    };
    let typed = format!("0\n8\nx\n{}", "1\n2\n3\n4\n5\n6\n7\n".repeat(21));
    for seat in [0, 1] {
        let mut output = Vec::new();
        play(&untrained("ConnectFour")?, seat, typed.as_bytes(), &mut output)?;
        let output = String::from_utf8(output)?;
        assert_eq!(output.starts_with("The policy plays"), seat == 1);
        assert!(output.matches("that has room").count() >= 3, "{output}");
        assert!(
            ["win.\n", "wins.\n", "draw.\n"].iter().any(|end| output.ends_with(end)),
            "{output}"
        );
    }
    assert!(play(&untrained("TicTacToe")?, 0, &b""[..], &mut Vec::new()).is_err());
    Ok(())
}

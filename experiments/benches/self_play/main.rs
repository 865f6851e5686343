//! Scores the last policies of runs on tic-tac-toe or Connect Four, against players that they never
//! trained with: `cargo bench --bench self_play -- RUN...`.

mod connect_four;
mod tic_tac_toe;

use std::error::Error;
use std::path::Path;

use connect_four::Scripted;
use thorndike::{Registry, load_policy};

const GAMES: usize = 2000;

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let runs: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    if runs.is_empty() {
        println!("Name some runs of self-play-tic-tac-toe or self-play-connect-four to score.");
    }
    for run in runs {
        let policy =
            load_policy(Path::new(&run).join("policy.safetensors"), &Registry::standard())?;
        println!("{run}");
        if policy.action_layout().discrete_sizes() == [9] {
            for (seat, order) in ["first", "second"].into_iter().enumerate() {
                let mut player = policy.player(1);
                let mut choose = |seen: &_| Ok(player.act(seen)?.values::<u32>()[0]);
                let [won, drawn, lost] = tic_tac_toe::all_lines(seat, &mut choose)?;
                println!("  moving {order}: {won} lines won, {drawn} drawn, {lost} lost");
            }
            continue;
        }
        for (name, opponent) in [
            ("takes wins and blocks losses", Scripted::WinOrBlock),
            ("searches four plies", Scripted::Minimax(4)),
        ] {
            let means = connect_four::score(&policy, opponent, GAMES)?.info_means();
            let [won, drawn, lost, first, second] =
                ["win_rate", "draw_rate", "loss_rate", "win_rate/player_0", "win_rate/player_1"]
                    .map(|tag| 100.0 * means[tag]);
            println!(
                "  against a player that {name}: {won:.1}% won, {drawn:.1}% drawn, {lost:.1}% lost \
                 ({first:.1}% won moving first, {second:.1}% second)"
            );
        }
    }
    Ok(())
}

//! A seeded walk over random combinations of settings. `WALK_SEED` and `WALK_CASES` give other
//! and longer walks.

pub mod crowd;
mod draw;
mod privileged;

use std::collections::BTreeSet;
use std::path::Path;

use thorndike::envs::Rng;
use thorndike::{Experiment, Registry, Status};

use crate::onnx_cases::write_case;
use crate::pages::{Page, code_spans};
use crate::resume::run_until;
use crate::sandbox::Sandbox;
use draw::Draw;

const CASES: u64 = 100;

/// Each case has its own stream, so a longer walk begins with the same ones.
fn walk(seed: u64, cases: u64) -> impl Iterator<Item = Draw> {
    (0..cases).map(move |case| Draw(Rng::stream(seed, "walk", case)))
}

fn chosen_walk() -> impl Iterator<Item = Draw> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    walk(number("WALK_SEED", 0), number("WALK_CASES", CASES))
}

fn registry() -> Registry {
    Registry::standard().env::<privileged::Privileged>().env::<crowd::Crowd>()
}

fn parse(fields: &str) -> Experiment {
    Experiment::parse(&format!("({fields})"), &registry()).unwrap()
}

fn trained(fields: &str) -> Sandbox {
    let sandbox = Sandbox::with("");
    assert_eq!(run_until(&sandbox, &parse(fields), u64::MAX), Status::Finished);
    sandbox
}

#[test]
fn threads_workers_and_stops_change_no_bit() {
    for mut draw in chosen_walk() {
        let mut fields = draw.experiment();
        println!("{fields}");
        let first = draw.0.chance(0.15).then(|| trained(&fields));
        if let Some(first) = &first {
            fields += &format!("start_from: {:?}, ", first.path("out/policy.safetensors"));
        }
        let expected = trained(&format!("{fields} workers: 0, threads: 1")).results();
        let spread = format!("{fields} workers: 2, threads: 3, env_timeout: 600");
        assert!(trained(&spread).results() == expected, "threads or workers changed it");

        let broken = Sandbox::with("");
        for stop in [draw.0.below(100) as u64, 100 + draw.0.below(100) as u64, u64::MAX] {
            let [workers, threads] = ["0 | 1 | 3", "1 | 2"].map(|choices| draw.pick(choices));
            run_until(
                &broken,
                &parse(&format!("{fields} workers: {workers}, threads: {threads}")),
                stop,
            );
        }
        assert!(broken.results() == expected, "stopping and resuming changed it");
    }
}

#[test]
#[ignore = "python/test_onnx.py runs it"]
fn write() {
    let folder = std::env::var_os("ONNX_CASES").expect("ONNX_CASES names the folder to write");
    for (case, mut draw) in chosen_walk().enumerate() {
        let run = Path::new(&folder).join(case.to_string());
        write_case(&parse(&draw.experiment()), &run, &registry());
    }
}

/// A new agent, layer or setting fails this until `draw.rs` draws it.
#[test]
fn the_walk_takes_in_every_name_and_setting_of_the_manual() {
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.filter(|word| word.starts_with(char::is_alphabetic)).map(Into::into).collect()
    };
    let mut drawn: BTreeSet<_> =
        walk(0, CASES).flat_map(|mut it| words(&it.experiment())).collect();
    // The test above adds these.
    drawn.extend(words("start_from workers threads env_timeout"));

    let (mut missing, mut is_python) = (Vec::new(), false);
    for row in Page::read("docs/settings.md").prose.iter().filter_map(|line| line.strip_prefix('|'))
    {
        let cells: Vec<_> = row.split_terminator('|').map(str::trim).collect();
        // The bridge's own tests hold Python envs to the same rules.
        is_python =
            ["`Gymnasium`", "`PettingZoo`"].contains(&cells[0]) || is_python && cells[0].is_empty();
        let named = &cells[..cells.len().saturating_sub(2).max(1)];
        let names = named
            .iter()
            .flat_map(|cell| code_spans(cell))
            .flat_map(|span| words(span).into_iter().take(1));
        missing.extend(names.filter(|name| !is_python && !drawn.contains(name)));
    }
    assert_eq!(missing, [""; 0]);
}

//! Checkpoint files: what is kept, and what is made of damaged, foreign, newer and old ones.

use std::fs;
use std::path::Path;

use safetensors::SafeTensors;
use thorndike::envs::Rng;
use thorndike::{Experiment, Registry, RunOptions, Status, Summary, load_policy, train};

use crate::sandbox::{SHORT, Sandbox};
use crate::variants;

const SETTINGS: [&str; 2] = ["checkpoint.every=Steps(200)", "evaluation.every=Steps(50)"];
const NEWEST: &str = "out/checkpoints/step-000000000600.safetensors";
const OLDER: &str = "out/checkpoints/step-000000000400.safetensors";

/// As if it had been killed just before its summary.
fn unfinished_run() -> Sandbox {
    let run = Sandbox::with(SHORT).train(&SETTINGS);
    fs::remove_file(run.path("out/summary.json")).unwrap();
    run
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    let end = bytes.len() - 4;
    let checksum = crc32fast::hash(&bytes[..end]);
    bytes[end..].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

fn replaced(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
    [&bytes[..at], to.as_bytes(), &bytes[at + from.len()..]].concat()
}

#[test]
fn the_newest_few_are_kept_and_are_plain_safetensors() {
    let steps_of = |settings: &[&str]| -> Vec<u64> {
        let names = Sandbox::with(SHORT).train(settings).checkpoints();
        names.iter().map(|name| name[5..17].parse().unwrap()).collect()
    };
    assert_eq!(steps_of(&[]), [600]);
    assert_eq!(steps_of(&["checkpoint=(every: Steps(250), keep: 9)"]), [250, 500, 600]);
    assert_eq!(steps_of(&["checkpoint=(every: Seconds(1e-9), keep: 3)", "steps=9"]), [7, 8, 9]);

    let bytes = fs::read(unfinished_run().path(NEWEST)).unwrap();
    let arrays = SafeTensors::deserialize(&bytes).unwrap();
    // Only the part of the replay that is in use: 601 observations of 4 numbers.
    assert_eq!(arrays.tensor("collector.buffer.observations.floats").unwrap().shape(), [2404]);
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    let unbroken = Sandbox::with(SHORT).train(&SETTINGS);
    let clean = fs::read(unbroken.path(NEWEST)).unwrap();
    let mut flipped = clean.clone();
    flipped[clean.len() / 2] ^= 1;
    for (bytes, cause) in [
        (flipped, "its checksum is wrong"),
        (replaced(&clean, r#"\"format\":2"#, r#"\"format\":3"#), "its checksum is wrong"),
        (clean[..clean.len() - 9].to_vec(), "and its header lists"),
        (Vec::new(), "it is damaged, or not safetensors"),
        ([&[0xff; 8], &clean[8..]].concat(), "a header of 18446744073709551615 bytes is not"),
        (unbroken.weights(), "it is not a Thorndike checkpoint"),
    ] {
        let run = unfinished_run();
        fs::write(run.path(NEWEST), &bytes).unwrap();
        let finished = run.resume(&SETTINGS);
        finished.assert_success();
        let warning = &finished.stderr;
        assert!(warning.contains(cause) && warning.contains("back to step 400"), "{warning}");
        assert!(run.results() == unbroken.results());
        assert!(fs::read(run.path(&format!("{NEWEST}.damaged"))).unwrap() == bytes);
    }
}

/// Reading a folder fails, as reading a file on a faulty disk does.
#[cfg(unix)]
#[test]
fn a_checkpoint_that_cannot_be_read_is_an_error_and_is_left_in_its_place() {
    let run = unfinished_run();
    fs::remove_file(run.path(NEWEST)).unwrap();
    fs::create_dir_all(run.path(NEWEST).join("gives it a size")).unwrap();
    let before = run.checkpoints();
    run.resume(&SETTINGS).assert_refused(&format!("cannot resume from {NEWEST}: Is a directory"));
    assert_eq!(run.checkpoints(), before);
}

#[test]
fn a_run_is_not_started_over_because_its_checkpoints_cannot_be_used() {
    let run = unfinished_run();
    let (clean, table) = (fs::read(run.path(NEWEST)).unwrap(), run.text("out/metrics.csv"));
    for (from, to, refusal) in [
        (r#"\"format\":2"#, r#"\"format\":3"#, "it has format 3, and this version reads 1 to 2"),
        ("agent.online.0.bias", "agent.online.0.bios", "`agent.online.0.bias`: it is missing"),
    ] {
        fs::write(run.path(NEWEST), with_checksum(replaced(&clean, from, to))).unwrap();
        run.resume(&SETTINGS).assert_refused(refusal);
    }
    for name in [NEWEST, OLDER] {
        fs::write(run.path(name), "x").unwrap();
    }
    run.resume(&SETTINGS).assert_refused("no checkpoint is intact");
    assert!(run.text("out/metrics.csv") == table && run.checkpoints().len() == 2);
}

#[test]
fn mutated_checkpoints_with_a_right_checksum_never_panic() {
    let (mut rng, variants) = (Rng::stream(0, "mutations", 0), variants::all());
    let (mut refused, mut resumed) = (0, 0);
    for (text, settings) in [1, 5, 6, 9].map(|index| &variants[index]) {
        let small = ["agent.batch_size=8", "steps=210", "evaluation.max_episode_steps=2"];
        let run = Sandbox::with(text).train(&[settings, &small[..]].concat());
        let folder = run.path("out");
        let name = folder.join("checkpoints").join(&run.checkpoints()[0]);
        let clean = fs::read(&name).unwrap();
        let (header_len, header) = SafeTensors::read_metadata(&clean).unwrap();
        let arrays =
            header.offset_keys().into_iter().map(|name| header.info(&name).unwrap().data_offsets);
        let mut parts: Vec<_> =
            arrays.map(|(start, end)| 8 + header_len + start..8 + header_len + end).collect();
        parts.retain(|part| !part.is_empty());
        parts.extend(std::iter::repeat_n(0..header_len, 10));

        let path = folder.join("experiment.ron");
        let mut experiment = Experiment::load(path, &Registry::standard()).unwrap();
        experiment.steps = 1000;
        let options =
            RunOptions::default().out(&folder).resume(true).quiet(true).on_warning(|_| {});
        let options = options.stop_when(std::sync::Arc::new(true.into()));
        for part in parts {
            let mut bytes = clean.clone();
            for _ in 0..1 + rng.below(4) {
                bytes[part.start + rng.below(part.len())] = [0, 1, b'9', 0x7f, 0xff][rng.below(5)];
            }
            fs::remove_dir_all(folder.join("checkpoints")).unwrap();
            fs::create_dir(folder.join("checkpoints")).unwrap();
            fs::write(&name, with_checksum(bytes)).unwrap();
            match train(&experiment, &options) {
                Ok(_) => resumed += 1,
                Err(error) if error.to_string().contains("panicked") => panic!("{error}"),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 30 && resumed > 30, "{refused} were refused and {resumed} resumed");
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// The samples are never made again. A new format adds a folder of its own.
#[test]
fn the_stored_runs_of_every_format_open_and_go_on() {
    let formats = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").read_dir().unwrap();
    let samples: Vec<_> =
        formats.flat_map(|format| format.unwrap().path().read_dir().unwrap()).collect();
    assert!(samples.len() >= 9);
    for sample in samples {
        let sandbox = Sandbox::with("");
        copy_folder(&sample.unwrap().path(), &sandbox.path("out"));
        let stored = Summary::load(sandbox.path("out")).unwrap().unwrap();
        let table = sandbox.text("out/metrics.csv");
        for policy in ["out/policy.safetensors", "out/best.safetensors"] {
            load_policy(sandbox.path(policy), &Registry::standard()).unwrap();
        }
        let more = format!("steps={}", 2 * stored.steps);
        sandbox
            .run(&["out/experiment.ron", "--out", "out", "--resume", "--set", &more])
            .assert_success();
        let extended = Summary::load(sandbox.path("out")).unwrap().unwrap();
        assert_eq!((extended.status, extended.steps), (Status::Finished, 2 * stored.steps));
        let older = stored.version != env!("CARGO_PKG_VERSION");
        assert_eq!(extended.inexact.concat().contains("wrote the checkpoint"), older);
        assert!(extended.updates > stored.updates && stored.updates > 0);
        assert!(sandbox.text("out/metrics.csv").starts_with(&table));
    }
}

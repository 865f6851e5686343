//! Damages one file of a stored run or sweep at a time, and runs every command on what is left.
//!
//! No command may panic, change a sound file, or print other figures than for the sound folder
//! without saying why. `DAMAGE_SEED` chooses where files are cut.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;
use thorndike::envs::Rng;

use crate::sandbox::{Finished, Sandbox, contents};

const EXPERIMENT: &str = "(env: CartPole, steps: 240,
    agent: Dqn(network: [Linear(6), Tanh], batch_size: 8, learning_starts: 40, target: Copy(every: 20),
        optimizer: Adam(lr: 0.02), epsilon: 0.3),
    evaluation: (every: Steps(60), episodes: 2), checkpoint: (every: Steps(100)))";
const SWEEP: &str = r#"Sweep(experiment: "e.ron", grid: {"agent.n_step": [3, 1]})"#;

type Files = BTreeMap<String, Vec<u8>>;

/// Missing, empty, cut short, and zeroed in whole, at the tail and in the middle.
fn damaged_forms(bytes: &[u8], rng: &mut Rng) -> [(&'static str, Option<Vec<u8>>); 6] {
    // The last line feed of a text is no loss.
    let mut place = || 1 + rng.below(bytes.len().saturating_sub(3).max(1));
    let zeroed = |from: usize, count: usize| {
        let mut bytes = bytes.to_vec();
        bytes.iter_mut().skip(from).take(count).for_each(|byte| *byte = 0);
        Some(bytes)
    };
    [
        ("missing", None),
        ("empty", Some(Vec::new())),
        ("cut short", Some(bytes.iter().copied().take(place()).collect())),
        ("zeroed", zeroed(0, usize::MAX)),
        ("zeroed at the tail", zeroed(place(), usize::MAX)),
        ("zeroed in the middle", zeroed(place(), 64)),
    ]
}

/// Calls `check` with each file's name, and the stored files with that one damaged.
fn each_damage(stored: &Files, is_chosen: impl Fn(&str) -> bool, check: impl Fn(&str, &Files)) {
    let seed = std::env::var("DAMAGE_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut rng = Rng::stream(seed, "damage", 0);
    for (name, bytes) in stored.iter().filter(|(name, _)| is_chosen(name)) {
        for (kind, form) in damaged_forms(bytes, &mut rng) {
            let mut files = stored.clone();
            match form {
                Some(bytes) => files.insert(name.clone(), bytes),
                None => files.remove(name),
            };
            if files != *stored {
                println!("{name} is {kind}");
                check(name, &files);
            }
        }
    }
}

/// Holds `files` in `out`, beside the experiment and the sweep.
fn unpacked(files: &Files) -> Sandbox {
    let sandbox = Sandbox::with(EXPERIMENT);
    fs::write(sandbox.path("s.ron"), SWEEP).unwrap();
    if files.keys().any(|name| name.contains("seed=")) {
        fs::create_dir_all(sandbox.path("out/.sweep")).unwrap();
    }
    for (name, bytes) in files {
        let path = sandbox.path("out").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    sandbox
}

/// Also gives the file that the command made, if any.
fn run(sandbox: &Sandbox, command: &str) -> (Finished, Vec<u8>) {
    let finished = sandbox.thorndike(&command.split(' ').collect::<Vec<_>>());
    assert!(matches!(finished.status, Some(0..=2)), "{command}: {}", finished.stderr);
    assert!(!finished.stderr.contains("panicked"), "{command}: {}", finished.stderr);
    let made = command.split(' ').find(|word| word.starts_with("made.")).map(|it| sandbox.path(it));
    let bytes = made.iter().flat_map(|path| fs::read(path).unwrap_or_default()).collect();
    made.iter().for_each(|path| drop(fs::remove_file(path)));
    (finished, bytes)
}

/// Commands that write nothing into `out`, each with what it gives for the sound files.
struct Readers(Vec<(String, (Finished, Vec<u8>))>);

impl Readers {
    fn of(stored: &Files, run_folder: &str, more: &[&str]) -> Self {
        let commands = [
            "eval @ --json",
            "eval @ --best --json",
            "export @ --onnx made.onnx",
            "check @/experiment.ron",
            r#"check e.ron --set start_from="@/policy.safetensors""#,
            "train e.ron --out @",
            "compare out --json",
            "compare out --metric length_mean",
            "compare out --plot made.svg",
        ];
        let sandbox = unpacked(stored);
        let commands = commands.iter().chain(more).map(|command| command.replace('@', run_folder));
        Self(commands.map(|command| (command.clone(), Self::read(&sandbox, &command))).collect())
    }

    fn read(sandbox: &Sandbox, command: &str) -> (Finished, Vec<u8>) {
        let (mut finished, made) = run(sandbox, command);
        // `check` prints the sandbox's path.
        if command.starts_with("check e.ron") {
            finished.stdout.clear();
        }
        (finished, made)
    }

    fn check(&self, name: &str, files: &Files) {
        let (sandbox, file) = (unpacked(files), name.rsplit('/').next().unwrap());
        for (command, (sound, sound_file)) in &self.0 {
            let (finished, made) = Self::read(&sandbox, command);
            let said = finished.stdout.clone() + &finished.stderr;
            let is_same = (finished.status, &finished.stdout, &made)
                == (sound.status, &sound.stdout, sound_file);
            // Without a summary, a run is one that was killed.
            let is_unfinished = file == "summary.json"
                && !files.contains_key(name)
                && ["1 unfinished run", "no run has finished", "resume "]
                    .iter()
                    .any(|it| said.contains(it));
            assert!(is_same || said.contains(file) || is_unfinished, "{command}: {said}");
        }
        assert!(contents(&sandbox.path("out")) == *files);
    }
}

/// Whole rows, and whole records with right checksums.
fn assert_logs_are_readable(files: &Files) {
    for (name, bytes) in files {
        if name.ends_with("metrics.csv") {
            assert!(bytes.starts_with(b"step,tag,value\n") && bytes.ends_with(b"\n"));
            let rows = csv::Reader::from_reader(&bytes[..]).into_deserialize();
            rows.for_each(|row: csv::Result<(u64, String, f64)>| {
                assert!(!row.unwrap().1.contains('\0'))
            });
        }
        let mut rest = if name.contains("tfevents") { &bytes[..] } else { &[] };
        while let Some(length) = rest.first_chunk().map(|length| u64::from_le_bytes(*length)) {
            for length in [8, length as usize] {
                let crc = tensorboard_rs::masked_crc32c::masked_crc32c(&rest[..length]);
                assert_eq!(rest[length..][..4], crc.to_le_bytes(), "{name}");
                rest = &rest[length + 4..];
            }
        }
        assert!(rest.is_empty(), "{name}");
    }
}

/// All that does not hold a timing.
fn results(files: &Files) -> Files {
    let result = |(name, bytes): (&String, &Vec<u8>)| match name.rsplit('/').next().unwrap() {
        "summary.json" => {
            let mut summary: Value = serde_json::from_slice(bytes).unwrap();
            let fields = summary.as_object_mut().unwrap();
            fields.retain(|key, _| {
                ["status", "steps", "updates", "return_mean", "inexact"].contains(&&**key)
            });
            Some((name.clone(), summary.to_string().into_bytes()))
        }
        "policy.safetensors" | "best.safetensors" | "experiment.ron" => {
            Some((name.clone(), bytes.clone()))
        }
        _ => None,
    };
    files.iter().filter_map(result).collect()
}

/// TensorBoard's files of a resumed run end in a new one, and so are cut before their last record.
fn assert_only_the_damaged_file_changed(name: &str, before: &Files, after: &Files) {
    for (other, bytes) in before.iter().filter(|(other, _)| *other != name) {
        let is_cut = other.contains("tfevents") && name.ends_with("summary.json");
        assert!(after[other] == *bytes || is_cut && bytes.starts_with(&after[other]), "{other}");
    }
}

fn stored(command: &str) -> Files {
    let sandbox = unpacked(&Files::new());
    run(&sandbox, command).0.assert_success();
    contents(&sandbox.path("out"))
}

#[test]
fn a_finished_run_is_read_rightly_or_refused_by_name_and_a_resume_rebuilds_it() {
    let stored = stored("train e.ron --out out");
    let readers = Readers::of(&stored, "out", &[]);
    each_damage(
        &stored,
        |_| true,
        |name, files| {
            readers.check(name, files);
            let sandbox = unpacked(files);
            run(&sandbox, "train out/experiment.ron --out out --resume").0.assert_success();
            let after = contents(&sandbox.path("out"));
            assert!(results(&after) == results(&stored));
            assert_logs_are_readable(&after);
            assert_only_the_damaged_file_changed(name, files, &after);
        },
    );
}

#[test]
fn a_run_that_goes_on_comes_to_the_results_of_a_sound_one() {
    let finished = stored("train e.ron --out out");
    let mut killed = finished.clone();
    killed.remove("summary.json");
    let extend = |files: &Files| {
        let sandbox = unpacked(files);
        let (finished, _) = run(&sandbox, "train e.ron --out out --resume --quiet --set steps=360");
        finished.assert_success();
        (contents(&sandbox.path("out")), sandbox.untimed_table(), finished.stderr)
    };
    let (sound, table, _) = extend(&killed);
    let rows = |table: &str| {
        table.lines().filter(|row| row.contains("/episodic_")).map(String::from).collect::<Vec<_>>()
    };
    each_damage(
        &killed,
        |_| true,
        |name, files| {
            let (after, new_table, said) = extend(files);
            assert!(results(&after) == results(&sound));
            assert_logs_are_readable(&after);
            let (all, kept) = (rows(&table), rows(&new_table));
            assert!(kept.iter().all(|row| all.contains(row)) && kept.last() == all.last());
            assert!(kept == all || said.contains(name), "{said}");
        },
    );
}

#[test]
fn one_damaged_file_holds_up_no_other_run_of_a_sweep() {
    let sweep = "sweep s.ron --out out";
    let stored = stored(sweep);
    let readers =
        Readers::of(&stored, "out/agent.n_step=3,seed=0", &["sweep s.ron --out out --dry-run"]);
    each_damage(
        &stored,
        |name| !name.contains("n_step=1"),
        |name, files| {
            readers.check(name, files);
            let sandbox = unpacked(files);
            run(&sandbox, "compare out --plot made.svg").0.assert_success();
            run(&sandbox, sweep).0.assert_success();
            let after = contents(&sandbox.path("out"));
            assert!(results(&after) == results(&stored));
            assert_only_the_damaged_file_changed(name, files, &after);
        },
    );
}

/// Their policies have no checksum, so only a resume can tell that a tail of zeros is damage.
#[test]
fn a_resume_rebuilds_a_released_run() {
    let stored =
        contents(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/format-1/dqn"));
    let scores = |sandbox: &Sandbox| {
        ["eval out --json", "eval out --best --json", "export out --onnx made.onnx", "compare out"]
            .map(|command| {
                let (finished, made) = run(sandbox, command);
                finished.assert_success();
                (finished.stdout, made)
            })
    };
    let sound = scores(&unpacked(&stored));
    each_damage(
        &stored,
        |_| true,
        |name, files| {
            let is_hidden = name.ends_with(".safetensors")
                && files.get(name).is_some_and(|bytes| {
                    bytes.last() != Some(&0) && bytes.len() == stored[name].len()
                });
            let sandbox = unpacked(files);
            run(&sandbox, "train out/experiment.ron --out out --resume").0.assert_success();
            assert!(is_hidden || scores(&sandbox) == sound);
            assert_logs_are_readable(&contents(&sandbox.path("out")));
        },
    );
}

#[test]
fn a_run_without_a_checkpoint_starts_again_only_if_its_settings_are_known_or_nothing_is_there() {
    let mut files = stored("train e.ron --out out");
    files.retain(|name, _| ["experiment.ron", "metrics.csv"].contains(&name.as_str()));
    files.insert("experiment.ron".into(), vec![0; 100]);
    let sandbox = unpacked(&files);
    sandbox.resume(&[]).assert_refused("neither a checkpoint nor its settings can be read");
    assert!(contents(&sandbox.path("out")) == files);
    fs::remove_file(sandbox.path("out/metrics.csv")).unwrap();
    sandbox.resume(&[]).assert_success();
}

#[test]
fn a_mistake_in_an_edited_experiment_is_pointed_at_and_not_undone() {
    let sandbox = unpacked(&stored("train e.ron --out out"));
    let edited = sandbox.text("out/experiment.ron").replace("steps: 240,", "steps: 500;");
    fs::write(sandbox.path("out/experiment.ron"), &edited).unwrap();
    run(&sandbox, "train out/experiment.ron --out out --resume").0.assert_refused("steps: 500;");
    assert_eq!(sandbox.text("out/experiment.ron"), edited);
}

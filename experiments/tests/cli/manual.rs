//! The examples and links of the README and of `docs/`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use thorndike::{Experiment, Registry};

use crate::pages::{Page, code_spans, files, root};
use crate::sandbox::Sandbox;

/// The arguments for `thorndike`, if the line runs it or `train`.
fn arguments(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line)?;
    let words: Vec<_> = words.iter().map(String::as_str).take_while(|word| *word != ">").collect();
    let (program, rest) = match words[..] {
        ["cargo", "run", ..] => {
            let binary = words.iter().position(|word| *word == "--bin")?;
            (words[binary + 1], &words[words.iter().position(|word| *word == "--")? + 1..])
        }
        [program, ref rest @ ..] => (program, rest),
        [] => return None,
    };
    let subcommand = (program == "train").then_some(&program);
    let arguments = subcommand.into_iter().chain(rest).map(|word| word.to_string());
    ["train", "thorndike"].contains(&program).then(|| arguments.collect())
}

fn borrowed(arguments: &[String]) -> Vec<&str> {
    arguments.iter().map(String::as_str).collect()
}

/// Writes a block that opens with `// NAME.ron` to that file.
fn save_if_named(sandbox: &Sandbox, block: &str) {
    let name = block.lines().next().and_then(|line| line.strip_prefix("// "));
    if let Some(name) = name.filter(|name| name.ends_with(".ron")) {
        std::fs::write(sandbox.path(name), block).unwrap();
    }
}

/// Presses Ctrl-C at the first line of progress.
fn interrupt(sandbox: &Sandbox, arguments: &[String]) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_thorndike"));
    command.current_dir(sandbox.path("")).args(arguments);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(progress.next().unwrap().unwrap().contains(" steps, "));
    let kill = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());

    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    let printed = String::from_utf8(output.stdout).unwrap();
    let resume = format!("thorndike train {}", printed.rsplit_once(" train ").unwrap().1.trim());
    let tutorial = Page::read("docs/tutorial.md");
    assert!(tutorial.blocks_of("sh").any(|block| block == resume), "{printed}");
}

#[test]
fn the_tutorial_works_as_written() {
    let sandbox = Sandbox::with("");
    for block in Page::read("docs/tutorial.md").blocks {
        save_if_named(&sandbox, &block.text);
        for line in block.text.lines().filter(|_| block.language == "sh") {
            let Some(arguments) = arguments(line) else { continue };
            if line.ends_with("# press Ctrl-C") {
                interrupt(&sandbox, &arguments);
            } else {
                let finished = sandbox.thorndike(&borrowed(&arguments));
                assert_eq!(finished.status, Some(0), "{line}\n{}", finished.stderr);
            }
        }
    }
    for run in ["acrobot-1", "long"] {
        let summary = sandbox.text(&format!("runs/{run}/summary.json"));
        let summary: serde_json::Value = serde_json::from_str(&summary).unwrap();
        assert_eq!(summary["status"], "finished");
        assert!(summary["return_mean"].as_f64().unwrap() > -200.0, "{run}: {summary}");
    }
    for file in ["acrobot.gif", "curves.svg", "policy.onnx"] {
        assert!(sandbox.path(file).is_file(), "{file}");
    }
}

/// A whole file, from a block that may hold only some of its fields.
fn completed(block: &str) -> String {
    let opens = |start: &str| block.lines().any(|line| line.starts_with(start));
    if opens("Experiment(") || opens("Sweep(") {
        return block.into();
    }
    if ["seeds:", "set:", "grid:", "sample:"].into_iter().any(opens) {
        return format!("Sweep(experiment: \"dqn\",\n{block}\n)");
    }
    let required = [("env:", "CartPole,"), ("steps:", "1000,"), ("agent:", "Ppo,")];
    let missing = required.iter().filter(|(field, _)| !opens(field));
    let missing: String = missing.map(|(field, value)| format!("{field} {value}")).collect();
    format!("Experiment({missing}\n{block}\n)")
}

#[test]
fn every_ron_block_is_accepted() {
    let mut checked = 0;
    for page in Page::all() {
        let sandbox = Sandbox::with("");
        for block in page.blocks_of("ron") {
            save_if_named(&sandbox, block);
            let (text, place) = (completed(block), page.path.display());
            std::fs::write(sandbox.path("e.ron"), &text).unwrap();
            checked += 1;
            let mut code = text.lines().filter_map(|line| line.split("//").next());
            let arguments = if text.contains("Sweep(") {
                &["sweep", "e.ron", "--out", "out", "--dry-run"][..]
            } else if code.any(|line| {
                ["Gymnasium(", "PettingZoo(", "Cuda("].iter().any(|name| line.contains(name))
            }) {
                // Building these would need Python or a GPU.
                let read = Experiment::parse(&text, &Registry::standard());
                read.unwrap_or_else(|error| panic!("{place}: {error}"));
                continue;
            } else {
                &["check", "e.ron"]
            };
            let finished = sandbox.thorndike(arguments);
            assert_eq!(finished.status, Some(0), "{place}: {}", finished.stderr);
        }
    }
    assert!(checked > 0);
}

/// A synopsis as a command: with every option, and a value for each placeholder that has a type.
fn filled(line: &str) -> String {
    let words = line.split(' ').map(|word| match word.trim_matches(['[', ']']) {
        "N" => "1",
        "SHELL" => "bash",
        _ if word.starts_with("[-") || word.ends_with("]...") => {
            word.trim_end_matches("...").trim_matches(['[', ']'])
        }
        _ => word.strip_suffix(']').unwrap_or(word),
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn every_command_line_parses() {
    let sandbox = Sandbox::with("");
    // `--help` is acted on only if all that comes before it is understood.
    let with_help = |arguments: &[String]| {
        let ours = borrowed(arguments).into_iter().take_while(|word| *word != "--");
        sandbox.thorndike(&ours.chain(["--help"]).collect::<Vec<_>>())
    };
    for wrong in ["train dqn --sed 1", "thorndike evaluate RUN", "thorndike eval RUN --episodes x"]
    {
        assert_eq!(with_help(&arguments(wrong).unwrap()).status, Some(2), "{wrong}");
    }

    let mut checked = 0;
    for page in Page::all() {
        let spans = page.prose.iter().flat_map(|line| code_spans(line));
        for line in page.blocks_of("sh").flat_map(str::lines).chain(spans) {
            let Some(arguments) = arguments(&filled(line)) else { continue };
            let (finished, place) = (with_help(&arguments), page.path.display());
            assert_eq!(finished.status, Some(0), "{place}: {line}\n{}", finished.stderr);
            let ours = |word: &&String| word.starts_with("experiments/") && !word.contains("NAME");
            for file in arguments.iter().filter(ours) {
                assert!(root().join(file).exists(), "{place}: there is no {file}");
            }
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let here = root().join(&page.path);
            let target = if file.is_empty() { here } else { here.parent().unwrap().join(file) };
            let has_anchor = || Page::read(&target).anchors().any(|found| found == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// The sources are the examples, which the tests and `.ci/engine` run, and this file.
#[test]
fn every_rust_block_is_lines_of_a_tested_program() {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let examples = ["examples", "experiments/examples"].map(|name| files(&root().join(name), "rs"));
    let examples = examples.iter().flatten().map(|path| std::fs::read_to_string(path).unwrap());
    let sources = squeezed(&examples.chain([include_str!("manual.rs").into()]).collect::<String>());
    for page in Page::all() {
        for block in page.blocks_of("rust") {
            let place = page.path.display();
            assert!(sources.contains(&squeezed(block)), "{place}: no example has\n{block}");
        }
    }
}

#[test]
fn the_program_that_opens_the_engines_page_runs() -> Result<(), thorndike_engine::Error> {
    use thorndike_engine::prelude::*;

    let dev = Cpu::default();
    let mut model = dev.build_module::<(Linear<4, 32>, Tanh, Linear<32, 1>), f32>();
    let mut adam = Adam::new(&model, Default::default());

    let x: Tensor<Rank2<8, 4>> = dev.sample_normal();
    let loss = mse_loss(model.forward_mut(x.taped()), dev.ones());
    adam.update(&mut model, &loss.backward())?;

    let untrained = Cpu::default().build_module::<(Linear<4, 32>, Tanh, Linear<32, 1>), f32>();
    assert_ne!(model.to_safetensors()?, untrained.to_safetensors()?);
    Ok(())
}

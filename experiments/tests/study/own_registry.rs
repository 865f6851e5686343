//! The library calls, with an env of the user's own that takes any text.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thorndike::envs::native::CartPole;
use thorndike::envs::{Env, EnvConfig, SettingError};
use thorndike::study::{Comparison, RunState, Slurm, Sweep, SweepOptions, SweepReport, compare};
use thorndike::{Recording, Registry, Trained};

use crate::sandbox::Sandbox;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Noted {
    args: BTreeMap<String, String>,
}

impl EnvConfig for Noted {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        if let Some(sign) = self.args.get("panic_once_this_exists") {
            assert!(!std::fs::exists(sign).unwrap(), "as asked");
        }
        CartPole::default().build()
    }
}

fn load(sandbox: &Sandbox, grid: &str) -> Sweep {
    sandbox.plan(&format!("set: {{\"env\": Noted}}, grid: {{{grid}}}"));
    Sweep::load(sandbox.path("s.ron"), &Registry::standard().env::<Noted>()).unwrap()
}

#[test]
fn a_users_text_stays_text() {
    let long = "é".repeat(300);
    let texts = ["a b", "a'b", "a\"b", "$(touch x)", "../../up", "=1+1", "</svg>&\n\u{1b}", &long];
    let sandbox = Sandbox::new();
    let sweep = load(&sandbox, &format!("\"env.args.<b> $x\": {texts:?}"));
    let report = sweep.run(&SweepOptions::new(sandbox.path("out")).quiet(true)).unwrap();
    assert!(report.all_finished(), "{report:?}");

    let names = sandbox.runs();
    assert_eq!(names.len(), texts.len());
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "=,._-".contains(c);
    assert!(
        names.iter().all(|name| name.starts_with("env.") && name.chars().all(is_plain)),
        "{names:?}"
    );

    // It needs no registry that knows the env.
    let comparison = compare([sandbox.path("out")], &Registry::standard()).unwrap();
    let labels: Vec<_> = comparison.groups.iter().map(|group| group.label.clone()).collect();
    assert_eq!(labels, texts.map(|text| format!("env.args.<b> $x={text:?}")));
    assert!(comparison.notes[1].contains("may not be on one scale"));
    comparison.plot(sandbox.path("curves.svg")).unwrap();
    let svg = sandbox.text("curves.svg");
    assert!(svg.contains(r"env.args.&lt;b&gt; $x=&quot;&lt;/svg&gt;&amp;\n\u{1b}&quot;"), "{svg}");
    assert!(!svg.contains("<b>"));
}

#[test]
fn a_panic_in_a_users_code_fails_only_its_run() {
    let sandbox = Sandbox::new();
    // The sweep's folder is made after the checks, and before the runs.
    let signs = [sandbox.path("out"), sandbox.path("never")];
    let sweep = load(&sandbox, &format!("\"env.args.panic_once_this_exists\": {signs:?}"));
    let report = sweep.run(&SweepOptions::new(sandbox.path("out")).quiet(true)).unwrap();
    let states: Vec<_> = report.runs.iter().map(|run| run.state).collect();
    assert_eq!(states, [RunState::Failed, RunState::Finished]);
    assert!(report.runs[0].error.as_ref().unwrap().contains("as asked"));
}

#[test]
fn what_the_library_gives_can_cross_threads() {
    fn crosses<T: Send + Sync>() {}
    crosses::<(Sweep, SweepOptions, Slurm, SweepReport, Comparison, Trained, Recording)>();
}

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::Experiment;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Free {
    args: BTreeMap<String, Value>,
    limit: Option<[u8; 2]>,
}

fn edited<T: Serialize + DeserializeOwned>(text: &str, edits: &[&str]) -> Result<T> {
    let edits = edits.iter().map(|edit| Override::parse(edit, edit)).collect::<Result<Vec<_>>>()?;
    let mut document = Document::parse("e.ron", text)?;
    document.apply::<T>(&edits, &Registry::standard())?;
    document.read(&Registry::standard())
}

const ARGS: &str =
    r#"(args: {"key": 1, "flag": true, "name": "x", "none": None, "list": [1, 2.5]})"#;

#[test]
fn a_map_reads_into_free_form_values_and_edits_reach_into_it() {
    let edits = ["args.key=Some(2)", "args.Key=3", "args.list[1]=-4", "args.new.inner=\"y\""];
    assert_eq!(
        json!(edited::<Free>(ARGS, &edits).unwrap().args),
        json!({"key": 2, "Key": 3, "flag": true, "name": "x", "none": null, "list": [1, -4],
            "new": {"inner": "y"}})
    );
    assert_eq!(json!(edited::<Free>("()", &["args.key=1"]).unwrap().args), json!({"key": 1}));
}

#[test]
fn the_entries_of_a_map_are_settings() {
    let text = |text: &str| Flat::Text(text.into());
    let expected = [
        ("args.key", Flat::Number(1.0)),
        ("args.flag", Flat::Bool(true)),
        ("args.name", text("\"x\"")),
        ("args.none", text("None")),
        ("args.list", text("[1, 2.5]")),
    ];
    let settings = Document::parse("e.ron", ARGS).unwrap().flatten();
    assert_eq!(settings, expected.map(|(path, value)| (path.to_owned(), value)));
}

#[test]
fn mistakes_in_a_map_are_named() {
    for (text, edit, expected) in [
        (r#"(args: {"a": 1, "a": 2})"#, "args.b=1", r#"1:17: args: the key "a" is given twice"#),
        ("(args: {a: 1})", "args.b=1", "1:9: expected a string in double quotes, found `a`"),
        ("(args: [1])", "limit=None", "args: expected a map in curly brackets"),
        (r#"(args: {"a": NaN})"#, "args.b=1", "args.a: expected a finite number"),
        ("()", "limit.0=1", "`limit` is `None`, and has no part `0`; set all of it"),
    ] {
        let error = edited::<Free>(text, &[edit]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_setting_of_the_critic_starts_from_the_actors() {
    let resolved = |agent: &str, edits: &[&str]| {
        let text = format!("(env: Pendulum, steps: 1, agent: {agent})");
        edited::<Experiment>(&text, edits).unwrap().to_ron().unwrap()
    };
    let edits = ["agent.critic_optimizer.lr=0.5", "agent.critic_network.0=Linear(7)"];
    for agent in ["Ppo", "Sac"] {
        let actor = "optimizer: Sgd(lr: 0.1, momentum: 0.9), network: [Linear(3), Tanh]";
        let critic =
            "critic_optimizer: Sgd(lr: 0.5, momentum: 0.9), critic_network: [Linear(7), Tanh]";
        let expected = resolved(&format!("{agent}({actor}, {critic})"), &[]);
        assert_eq!(resolved(&format!("{agent}({actor})"), &edits), expected);
        assert_eq!(
            resolved(&format!("{agent}({actor}, critic_optimizer: None)"), &edits),
            expected
        );
    }
}

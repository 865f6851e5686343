//! The native envs against what tests/fixtures/record_gymnasium.py recorded from the real ones.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::*;
use crate::{Batch, Context, Env, EnvConfig, Layout, Rng, VecEnv};

#[derive(Deserialize)]
struct Fixture {
    envs: BTreeMap<String, Facts>,
    episodes: Vec<Recording>,
    tables: Vec<Table>,
}

/// Probability, next state, reward, terminated.
type Move = (f64, u32, f64, u8);

#[derive(Deserialize)]
struct Table {
    id: String,
    arguments: Value,
    time_limit: u64,
    starts: Vec<u32>,
    masks: Vec<Vec<u8>>,
    /// By state, and then by action.
    moves: Vec<Vec<Vec<Move>>>,
}

#[derive(Deserialize)]
struct Facts {
    observation_space: Description,
    action_space: Description,
    time_limit: u64,
    start_quantiles: [Vec<f32>; 4],
}

#[derive(Debug, Deserialize, PartialEq)]
struct Description {
    sizes: Vec<u32>,
    low: Vec<f32>,
    high: Vec<f32>,
}

#[derive(Deserialize)]
struct Recording {
    id: String,
    arguments: Value,
    start: Value,
    /// Action, observation, reward, terminated.
    steps: Vec<(f32, Vec<f32>, f64, bool)>,
}

fn fixture() -> Fixture {
    serde_json::from_str(include_str!("../../tests/fixtures/gymnasium.json")).unwrap()
}

fn read<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

fn env_at_start(Recording { id, arguments, start, .. }: &Recording) -> Box<dyn Env> {
    match id.as_str() {
        "CartPole-v1" => Box::new(read::<CartPole>(arguments).at(read(start))),
        "Acrobot-v1" => Box::new(read::<Acrobot>(arguments).at(read(start))),
        "MountainCar-v0" => Box::new(read::<MountainCar>(arguments).at(read(start))),
        "MountainCarContinuous-v0" => {
            Box::new(read::<MountainCarContinuous>(arguments).at(read(start)))
        }
        "Pendulum-v1" => Box::new(read::<Pendulum>(arguments).at(read(start))),
        _ => panic!("no native twin of {id}"),
    }
}

#[test]
fn whole_episodes_match_gymnasium() {
    let episodes = fixture().episodes;
    assert_eq!(episodes.len(), 13);
    for recording in episodes {
        let mut env = env_at_start(&recording);
        let [mut observations, mut actions] = [env.observation_space(), env.action_space()]
            .map(|space| Batch::zeros(&Layout::of(space).unwrap(), 1));
        for (step, (action, observation, reward, terminated)) in recording.steps.iter().enumerate()
        {
            actions.values_mut().fill(*action);
            actions.values_mut().fill(*action as u32);
            let (mut rng, mut infos) = (Rng::stream(0, "", 0), Vec::new());
            let mut context = Context::new(&mut rng, &mut infos, 0, &mut observations, 0);
            let outcome = env.step(actions.row(0), &mut context).unwrap();
            context.check_written().unwrap();
            observations.layout().check("observation", observations.row(0)).unwrap();

            // Gymnasium does part of the continuous envs' arithmetic in f32.
            let close =
                |ours: f64, theirs: f64| (ours - theirs).abs() <= 3e-6 * theirs.abs().max(1.0);
            let ours = observations.values::<f32>();
            let place = format!("{} step {step}: {ours:?} {outcome:?}", recording.id);
            assert_eq!(ours.len(), observation.len());
            assert!(
                ours.iter().zip(observation).all(|(&a, &b)| close(a.into(), b.into())),
                "{place}"
            );
            assert!(close(outcome.reward, *reward) && outcome.terminated == *terminated, "{place}");
        }
    }
}

fn describe(layout: &Layout) -> Description {
    let limit =
        |side: usize| layout.limits().map(|limits| limits[side].clamp(-1e38, 1e38)).collect();
    Description { sizes: layout.discrete_sizes().to_vec(), low: limit(0), high: limit(1) }
}

fn check_facts<Config: EnvConfig + Default>(facts: &Facts) {
    const RESETS: usize = 2000;
    assert_eq!(Config::default().build().unwrap().time_limit(), Some(facts.time_limit));
    let envs = VecEnv::builder(|| Config::default().build()).num_envs(RESETS).start().unwrap();
    assert_eq!(describe(envs.observation_layout()), facts.observation_space);
    assert_eq!(describe(envs.action_layout()), facts.action_space);

    for entry in 0..facts.start_quantiles[0].len() {
        let starts = &envs.last().observations;
        let mut values: Vec<_> =
            (0..RESETS).map(|env| starts.row(env).all::<f32>()[entry]).collect();
        values.sort_by(f32::total_cmp);
        let theirs = facts.start_quantiles.each_ref().map(|quantile| quantile[entry]);
        let ours = [0, RESETS / 4, 3 * RESETS / 4, RESETS - 1].map(|rank| values[rank]);
        let tolerance = 0.06 * (theirs[3] - theirs[0]);
        assert!(
            ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= tolerance),
            "{ours:?} {theirs:?}"
        );
    }
}

#[test]
fn spaces_time_limits_and_start_states_match_gymnasium() {
    let facts = fixture().envs;
    check_facts::<CartPole>(&facts["CartPole-v1"]);
    check_facts::<Acrobot>(&facts["Acrobot-v1"]);
    check_facts::<MountainCar>(&facts["MountainCar-v0"]);
    check_facts::<MountainCarContinuous>(&facts["MountainCarContinuous-v0"]);
    check_facts::<Pendulum>(&facts["Pendulum-v1"]);
}

fn check_table<Config: EnvConfig + DeserializeOwned, E: Env>(
    table: &Table,
    at: impl Fn(&Config, usize) -> E,
) {
    let config: Config = read(&table.arguments);
    assert_eq!(config.build().unwrap().time_limit(), Some(table.time_limit));
    let arguments = table.arguments.clone();
    let envs =
        VecEnv::builder(move || read::<Config>(&arguments).build()).num_envs(5000).start().unwrap();
    let starts: std::collections::BTreeSet<_> =
        envs.last().observations.values::<u32>().iter().collect();
    assert!(starts.into_iter().eq(&table.starts));
    assert_eq!(envs.observation_layout().discrete_sizes(), [table.moves.len() as u32]);
    assert_eq!(envs.action_layout().discrete_sizes(), [table.moves[0].len() as u32]);

    let [mut observations, mut actions] =
        [envs.observation_layout(), envs.action_layout()].map(|layout| Batch::zeros(layout, 1));
    let (mut rng, mut infos) = (Rng::stream(0, "", 0), Vec::new());
    for (state, row) in table.moves.iter().enumerate() {
        // Nothing steps from a hole or the goal, where the lake's table only stands still.
        let is_over = row.iter().flatten().all(|step| step.3 == 1 && step.1 as usize == state);
        for (action, moves) in row.iter().enumerate().filter(|_| !is_over) {
            actions.values_mut().fill(action as u32);
            let tries = if moves.len() > 1 { 3000 } else { 1 };
            let mut step = |_| {
                let mut context = Context::new(&mut rng, &mut infos, 0, &mut observations, 0);
                let outcome = at(&config, state).step(actions.row(0), &mut context).unwrap();
                let next = observations.values::<u32>()[0];
                assert_eq!(
                    observations.values::<u8>(),
                    table.masks.get(next as usize).map_or(&[][..], |mask| mask)
                );
                (next, outcome.reward, u8::from(outcome.terminated))
            };
            let seen: Vec<_> = (0..tries).map(&mut step).collect();
            let chance = |result| {
                moves.iter().filter(|m| (m.1, m.2, m.3) == result).map(|m| m.0).sum::<f64>()
            };
            assert!(
                seen.iter().all(|&result| chance(result) > 0.0),
                "{} {state} {action}",
                table.id
            );
            for result in moves.iter().map(|m| (m.1, m.2, m.3)) {
                let share =
                    seen.iter().filter(|&&other| other == result).count() as f64 / f64::from(tries);
                assert!((share - chance(result)).abs() < 0.04, "{} {state} {action}", table.id);
            }
        }
    }
}

#[test]
fn every_move_of_the_small_envs_matches_gymnasium() {
    let tables = fixture().tables;
    assert_eq!(tables.len(), 4);
    for table in &tables[..3] {
        check_table(table, |lake: &FrozenLake, state| lake.at(state).unwrap());
    }
    check_table(&tables[3], Taxi::at);
}

//! The buffer against hand-worked cases, and against a model that simply keeps everything.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use thorndike_envs::{Batch, Context, Env, EnvError, Outcome, Rng, Row, Space, VecEnv};

use super::buffer::{Buffer, Stack};

/// Gives the outcomes of its script in a loop. Each observation is a number never seen before.
struct Scripted {
    script: Vec<Outcome>,
    steps: usize,
    observation: f32,
}

impl Env for Scripted {
    fn observation_space(&self) -> Space {
        Space::vector(&[0.0], &[f32::INFINITY])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(1000)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.observation += 1.0;
        context.observe(&[self.observation])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.reset(context)?;
        self.steps += 1;
        Ok(self.script[(self.steps - 1) % self.script.len()])
    }
}

/// Env `i` follows script `i`, and its observations count up from `10_000 * i`.
fn start(scripts: Vec<Vec<Outcome>>, kept: usize, depth: usize) -> (VecEnv, Buffer) {
    let (count, made) = (scripts.len(), AtomicUsize::new(0));
    let factory = move || {
        let index = made.fetch_add(1, Relaxed);
        let observation = 10_000.0 * index as f32 - 1.0;
        Ok::<_, EnvError>(Scripted { script: scripts[index].clone(), steps: 0, observation })
    };
    let envs = VecEnv::builder(factory).num_envs(count).workers(Some(0)).start().unwrap();
    let buffer = Buffer::new(&envs.last().observations, envs.action_layout(), kept, depth);
    (envs, buffer)
}

fn filled(scripts: Vec<Vec<Outcome>>, kept: usize, steps: usize) -> Buffer {
    let (mut envs, mut buffer) = start(scripts, kept, 1);
    let actions = Batch::zeros(envs.action_layout(), envs.num_envs());
    (0..steps).for_each(|_| buffer.push(&actions, envs.step(&actions).unwrap(), false));
    buffer
}

fn numbers(buffer: &Buffer, stack: Stack) -> Vec<f32> {
    let numbers: Vec<_> = buffer.stacked(stack).map(|frame| frame.all::<f32>()[0]).collect();
    assert_eq!(numbers.last(), buffer.newest_floats([stack].into_iter()).next().unwrap().first());
    numbers
}

#[test]
fn a_truncated_step_leads_to_its_own_final_observation_and_bootstraps() {
    let script = vec![Outcome::new(1.0), Outcome::new(1.0), Outcome::new(1.0).truncate_if(true)];
    let buffer = filled(vec![script], 10, 4);
    let pairs: Vec<_> = (0..4)
        .map(|index| buffer.position(index))
        .map(|at| {
            (
                numbers(&buffer, buffer.kept_before(at))[0],
                numbers(&buffer, buffer.kept_after(at))[0],
            )
        })
        .collect();
    // 4 is the first observation of the second episode.
    assert_eq!(pairs, [(0.0, 1.0), (1.0, 2.0), (2.0, 3.0), (4.0, 5.0)]);
}

#[test]
fn only_termination_cancels_the_next_value() {
    for (terminated, truncated, target) in
        [(false, true, 10.9), (true, false, 1.0), (true, true, 1.0)]
    {
        let outcome = Outcome::new(1.0).terminate_if(terminated).truncate_if(truncated);
        let buffer = filled(vec![vec![outcome]], 1, 1);
        let window = buffer.window(buffer.position(0), 1, 0.99, |raw| raw);
        assert_eq!(window.reward + window.discount * 10.0, target);
    }
}

#[test]
fn an_n_step_window_stops_at_the_episode_end_wherever_the_ring_wraps() {
    for (terminated, target) in [(false, 4.0), (true, 2.0)] {
        let end = Outcome::new(2.0).truncate_if(true).terminate_if(terminated);
        for rounds in 1..=6 {
            let buffer =
                filled(vec![vec![Outcome::new(1.0), end, Outcome::new(100.0)]], 4, 3 * rounds);
            let window = buffer.window(buffer.position(buffer.len() - 3), 3, 0.5, |raw| raw);
            assert_eq!(window.reward + window.discount * 8.0, target);
        }
    }
}

#[test]
fn n_step_windows_do_not_mix_envs_or_pass_the_newest_step() {
    let buffer = filled(vec![vec![Outcome::new(1.0)], vec![Outcome::new(100.0)]], 4, 11);
    let windows = (0..8).map(|index| buffer.window(buffer.position(index), 3, 0.5, |raw| raw));
    let found: Vec<_> = windows.map(|window| (window.reward, window.discount)).collect();
    let full = [(1.75, 0.125), (175.0, 0.125)];
    assert_eq!(
        found,
        [full, full, [(1.5, 0.25), (150.0, 0.25)], [(1.0, 0.5), (100.0, 0.5)]].concat()
    );
}

#[test]
fn memory_is_flat_once_the_ring_is_full() {
    let buffer = filled(vec![vec![Outcome::new(0.0).truncate_if(true)]], 10, 1000);
    assert_eq!((buffer.len(), buffer.final_rows()), (10, 11));
}

struct Recorded {
    before: Vec<f32>,
    action: u32,
    outcome: Outcome,
    after: Vec<f32>,
}

#[test]
fn the_ring_agrees_with_a_model_that_keeps_everything() {
    let mut rng = Rng::stream(0, "test", 0);
    for _ in 0..200 {
        let [envs, kept, depth, n_step] = [3, 9, 4, 5].map(|most| 1 + rng.below(most));
        let mut outcome = |_| {
            Outcome::new(rng.below(64) as f64)
                .terminate_if(rng.chance(0.12))
                .truncate_if(rng.chance(0.12))
        };
        let scripts = (0..envs).map(|_| (0..30).map(&mut outcome).collect()).collect();
        let (mut vector, mut buffer) = start(scripts, kept, depth);
        let mut stacks: Vec<_> = (0..envs).map(|env| vec![10_000.0 * env as f32; depth]).collect();
        let mut history = Vec::new();
        let mut actions = Batch::zeros(vector.action_layout(), envs);

        for _ in 0..30 {
            actions.values_mut().fill_with(|| rng.below(1000) as u32);
            let steps = vector.step(&actions).unwrap();
            buffer.push(&actions, steps, false);
            for (env, &outcome) in steps.outcomes.iter().enumerate() {
                let before = stacks[env].clone();
                let after = [&before[1..], &[before[depth - 1] + 1.0]].concat();
                stacks[env] = if outcome.ended() {
                    vec![after[depth - 1] + 1.0; depth]
                } else {
                    after.clone()
                };
                history.push(Recorded { before, action: actions.values()[env], outcome, after });
            }

            let stored = &history[history.len().saturating_sub(kept * envs)..];
            assert_eq!(buffer.len(), stored.len());
            for (index, first) in stored.iter().enumerate() {
                let mut window: Vec<_> =
                    stored[index..].iter().step_by(envs).take(n_step).collect();
                window.truncate(
                    window
                        .iter()
                        .position(|step| step.outcome.ended())
                        .map_or(n_step, |end| end + 1),
                );
                let last = window[window.len() - 1];
                let reward =
                    window.iter().rev().fold(0.0, |later, step| step.outcome.reward + 0.5 * later);
                let discount =
                    if last.outcome.terminated { 0.0 } else { 0.5f64.powi(window.len() as i32) };

                let position = buffer.position(index);
                let found = buffer.window(position, n_step, 0.5, |raw| raw);
                assert_eq!(
                    (found.reward, found.discount, found.ends_episode),
                    (reward, discount, last.outcome.ended())
                );
                assert_eq!(numbers(&buffer, buffer.kept_before(position)), first.before);
                assert_eq!(buffer.action(position).all::<u32>(), [first.action]);
                assert!(
                    last.outcome.terminated
                        || numbers(&buffer, buffer.kept_after(found.last)) == last.after
                );
            }
        }
    }
}

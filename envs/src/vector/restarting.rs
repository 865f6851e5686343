//! Surviving faults. It is done here, in the order of the envs, so that which faults are survived
//! does not depend on how the workers are timed.

use std::ops::Range;

use super::builder::check_alike;
use super::chunk::Remade;
use super::{Fault, Runner, VecEnv};

/// A fault that has yet to be answered.
struct Pending {
    env: usize,
    fault: Fault,
    /// Whether it took all the envs of its chunk with it.
    is_whole_chunk: bool,
}

impl VecEnv {
    /// Replaces the envs that failed in the last step, and the chunks that were lost in it, which
    /// are given with their envs.
    #[cold]
    pub(super) fn restart(&mut self, lost: Vec<(Range<usize>, Fault)>) -> Result<(), Fault> {
        let (step, rows_per_copy) = (self.steps_taken, self.rows_per_copy());
        let mut pending = Vec::new();
        for (envs, fault) in lost {
            self.last.discard(envs.clone());
            pending.push(Pending { env: envs.start, fault, is_whole_chunk: true });
        }
        let single = |(env, cause)| Pending {
            env,
            fault: Fault::of_env(env / rows_per_copy, step, cause),
            is_whole_chunk: false,
        };
        pending.extend(self.last.failures.drain(..).map(single));
        pending.sort_by_key(|pending| std::cmp::Reverse(pending.env));
        // All rows of a game fail together.
        pending.dedup_by_key(|pending| pending.env / rows_per_copy);

        while let Some(Pending { env, fault, is_whole_chunk }) = pending.pop() {
            self.builder.common.supervisor.survive(fault)?;
            self.restarts = self.restarts.wrapping_add(1);
            let (envs, seed) = (self.chunk_of(env), self.builder.restart_seed(self.restarts));
            let remade = match is_whole_chunk {
                true => Ok(Remade::Unsupported),
                false => self.on_chunk_of(env, move |chunk, steps| chunk.remake(env, seed, steps)),
            };
            let result = match remade {
                Ok(Remade::Done) => continue,
                Ok(Remade::Failed(cause)) => {
                    pending.push(single((env, cause)));
                    continue;
                }
                Ok(Remade::Unsupported) => self.replace_chunk(envs.clone(), seed),
                Err(fault) => Err(fault),
            };
            pending.retain(|other| !envs.contains(&other.env));
            pending.extend(result.err().map(|fault| Pending { env, fault, is_whole_chunk: true }));
        }
        Ok(())
    }

    fn chunk_of(&self, env: usize) -> Range<usize> {
        let Runner::Workers(workers) = &self.runner else { return 0..self.num_envs() };
        workers[workers.partition_point(|worker| worker.envs().end <= env)].envs()
    }

    fn replace_chunk(&mut self, envs: Range<usize>, seed: u64) -> Result<(), Fault> {
        let (step, rows_per_copy) = (self.steps_taken, self.rows_per_copy());
        let copies = envs.start / rows_per_copy..envs.end / rows_per_copy;
        let Self { runner, builder, last, action_layout, .. } = self;
        for env in envs.clone() {
            if !last.outcomes[env].ended() {
                last.outcomes[env].truncated = true;
                last.final_observations.copy_rows(env, &last.observations, env..env + 1);
            }
        }
        let mut take_in = |steps: &super::Steps, actions| {
            check_alike((last, action_layout), (steps, &actions), envs.len(), copies.start, step)?;
            last.copy_observations(envs.start, steps, 0..envs.len());
            Ok(())
        };
        // The old copies go first, since they may hold what only one can.
        if let Runner::Workers(workers) = runner {
            let at = workers.partition_point(|worker| worker.envs().start < envs.start);
            drop(workers.remove(at));
            workers.insert(at, builder.spawn(copies.clone(), seed, step)?);
            let (steps, actions, _) = workers[at].started()?;
            return take_in(steps, actions);
        }
        *runner = Runner::Lost;
        let (chunk, steps) = builder.start_inline(seed, step)?;
        take_in(&steps, chunk.action_layout.clone())?;
        *runner = Runner::Inline(Box::new(chunk));
        Ok(())
    }
}

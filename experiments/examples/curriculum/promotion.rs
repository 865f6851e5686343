//! A curriculum that follows the evaluation's success rate.

use thorndike::{Experiment, Run, RunError, RunOptions, Summary};

use crate::lock::DIGITS;

/// The level is an env parameter, so it is in each checkpoint, and a resumed run goes on with it.
pub fn train(experiment: &Experiment, options: &RunOptions) -> Result<Summary, RunError> {
    let mut run = Run::open(experiment, options)?;
    while let Some(advance) = run.advance()? {
        if advance.is_evaluated && run.evaluation()["success_rate"] >= 0.9 {
            let digits = run.parameter("digits").unwrap_or(1.0);
            run.log("curriculum/solved", digits)?;
            if digits < f64::from(DIGITS) {
                run.set_parameter("digits", digits + 1.0)?;
            } else {
                run.stop();
            }
        }
    }
    run.finish()
}

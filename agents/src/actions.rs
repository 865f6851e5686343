//! From a network's outputs to actions.

use thorndike_envs::Batch;

use crate::Matrix;
use crate::error::{Error, Result};

/// Writes, for each row of `outputs`, the action that it scores highest.
pub(crate) fn greedy(outputs: &Matrix, actions: &mut Batch) -> Result<()> {
    if actions.layout().discrete_sizes() != [outputs.shape().1 as u32] {
        let (outputs, space) = (outputs.shape().1, actions.layout().space());
        return Err(Error::Other(format!(
            "a network with {outputs} outputs cannot act in {space}"
        )));
    }
    actions.values_mut().copy_from_slice(&outputs.try_argmax()?.as_vec());
    Ok(())
}

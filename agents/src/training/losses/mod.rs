//! The losses of the built-in agents, as pure functions of tensors.
//!
//! Each gives a result for every row, which the caller weighs and reduces. Gradients flow only
//! through the arguments that have a tape. Shapes that do not agree are an error.

mod actor_critic;
mod q_learning;
#[cfg(test)]
mod tests;

pub use actor_critic::{
    Surrogate, alpha_loss, clipped_surrogate, clipped_values, soft_values, value_loss,
};
pub use q_learning::{
    TdLoss, greedy_actions, quantile_huber_loss, select_atoms, target_atoms, td_loss,
};

//! The backward pass: walks a graph from its result to its leaves.

use super::graph::{LeafId, Op, Origin, Value};
use super::{Raw, conv, dense, fused, normalize, reduce};
use crate::backend::{Binary, Buffer, Kernel, Reduction, Side, Swap, Unary};
use crate::error::Result;
use crate::pooled::{List, Shared};

/// What a backward pass finds.
#[derive(Default)]
pub(crate) struct LeafGradients {
    /// The gradient of each leaf, flat and in the leaf's own memory order. Sorted by leaf.
    gradients: List<(LeafId, Buffer)>,
    /// In the order in which they are to be blended in.
    pub statistics: List<BatchStatistic>,
}

/// A batch's value of the running statistic `leaf`.
pub(crate) struct BatchStatistic {
    pub leaf: LeafId,
    pub value: Buffer,
    pub weight: f64,
}

impl LeafGradients {
    #[inline]
    pub fn get(&self, leaf: LeafId) -> Option<&Buffer> {
        self.position(leaf).ok().map(|found| &self.gradients[found].1)
    }

    /// Each leaf's term of the squared norm, sorted by leaf. There are none on a GPU.
    pub fn squares(&self) -> List<(LeafId, f64)> {
        self.gradients
            .iter()
            .filter_map(|(leaf, x)| Some((*leaf, x.known_sum_of_squares()?)))
            .collect()
    }

    pub fn accumulate(&mut self, other: Self) -> Result<()> {
        self.statistics.extend(other.statistics);
        other.gradients.into_iter().try_for_each(|(leaf, gradient)| self.add(leaf, gradient))
    }

    fn position(&self, leaf: LeafId) -> Result<usize, usize> {
        self.gradients.binary_search_by_key(&leaf, |entry| entry.0)
    }

    fn add(&mut self, leaf: LeafId, gradient: Buffer) -> Result<()> {
        match self.position(leaf) {
            Ok(found) => self.gradients[found].1.run(Kernel::Accumulate { x: &gradient })?,
            Err(place) => self.gradients.insert(place, (leaf, gradient)),
        }
        Ok(())
    }
}

/// Gradients on their way back. The order of work depends on the graph's structure alone, never
/// on addresses or threads, so the sums have the same bits every time.
struct Walk<'graph> {
    /// Sorted by depth. The last entry is the deepest, so all of its users have reported.
    pending: List<(&'graph Value, Buffer)>,
    leaves: LeafGradients,
}

impl<'graph> Walk<'graph> {
    fn deliver(&mut self, to: &'graph Shared<Value>, gradient: Buffer) -> Result<()> {
        let depth = to.depth();
        if depth == 0 {
            return self.leaves.add(to.identify(), gradient);
        }
        match self.waiting(to) {
            Some(total) => total.run(Kernel::Accumulate { x: &gradient })?,
            None => {
                let place = self.end_of(depth);
                self.pending.insert(place, (to, gradient));
            }
        }
        Ok(())
    }

    /// The gradient that has reached `value` so far.
    fn waiting(&mut self, value: &Shared<Value>) -> Option<&mut Buffer> {
        // A value with one owner has one user, so nothing has reached it.
        if Shared::is_unique(value) {
            return None;
        }
        let (depth, end) = (value.depth(), self.end_of(value.depth()));
        let mut peers =
            self.pending[..end].iter_mut().rev().take_while(|peer| peer.0.depth() == depth);
        peers.find(|peer| core::ptr::eq(peer.0, &**value)).map(|peer| &mut peer.1)
    }

    fn end_of(&self, depth: usize) -> usize {
        self.pending.partition_point(|(value, _)| value.depth() <= depth)
    }
}

impl Raw {
    /// The gradients of `weight * sum(self)`.
    pub fn backward(&self, weight: f64) -> Result<LeafGradients> {
        let leaves =
            LeafGradients { gradients: List::with_capacity(16), statistics: List::default() };
        let mut walk = Walk { pending: List::with_capacity(8), leaves };
        if self.tracked {
            walk.deliver(&self.value, self.buffer().sibling(Kernel::Fill { value: weight })?)?;
        }
        while let Some((value, mut dy)) = walk.pending.pop() {
            let origin = value.origin.as_ref().expect("leaves are never pending");
            let y = &value.buffer;
            // The gradient has no other owner, so an element-wise step is taken in place.
            match origin.op {
                Op::Unary(op) => {
                    dy.run(Kernel::UnaryGradient { op, x: origin.operand(0), y })?;
                    walk.deliver(
                        &origin.operands[0].as_ref().expect("the op has an operand").value,
                        dy,
                    )?;
                    continue;
                }
                Op::Dense(ref run) => {
                    dense::backward((run, origin), y, dy, |to, dx| walk.deliver(&to.value, dx))?;
                    continue;
                }
                Op::Conv(op) => {
                    conv::backward((op, origin), y, &dy, |to, dx| walk.deliver(&to.value, dx))?;
                    continue;
                }
                Op::Unrolled(ref op) => {
                    op.backward(origin, &dy, |to, dx| walk.deliver(&to.value, dx))?;
                    continue;
                }
                Op::Statistic(weight) => {
                    let running = origin.operands[1].as_ref().expect("the op has this operand");
                    let (leaf, value) = (running.value.identify(), origin.operand(2).duplicate()?);
                    walk.leaves.statistics.push(BatchStatistic { leaf, value, weight });
                }
                _ => {}
            }
            let last = origin.operands.iter().rposition(|x| x.as_ref().is_some_and(|x| x.tracked));
            for (index, operand) in origin.operands.iter().flatten().enumerate() {
                if !operand.tracked {
                    continue;
                }
                // The last term to need the gradient of a sum takes it, and not a copy.
                if let Op::Binary(op @ (Binary::Add | Binary::Sub)) = origin.op
                    && last == Some(index)
                {
                    if op == Binary::Sub && index == 1 {
                        dy.run(Kernel::UnaryGradient { op: Unary::Neg, x: y, y })?;
                    }
                    walk.deliver(&operand.value, dy)?;
                    break;
                }
                // In place, or a sequence cut into T steps would cost T whole-sequence buffers.
                if let Op::Narrow(section) = origin.op
                    && let Some(total) = walk.waiting(&operand.value)
                {
                    total.run(Kernel::AccumulateSection { x: &dy, section })?;
                } else {
                    walk.deliver(&operand.value, operand_gradient(origin, index, y, &dy)?)?;
                }
            }
        }
        // The walk meets the last forward pass first.
        walk.leaves.statistics.reverse();
        Ok(walk.leaves)
    }
}

/// The gradient for one operand of the op that gave `y`.
#[inline(always)]
fn operand_gradient(origin: &Origin, index: usize, y: &Buffer, dy: &Buffer) -> Result<Buffer> {
    let x = origin.operand(index);
    x.sibling(match origin.op {
        Op::Unary(_) | Op::Dense(_) | Op::Conv(_) | Op::Unrolled(_) => {
            unreachable!("the walk takes its gradient itself")
        }
        Op::Slopes(ref slopes) => fused::gradient(&slopes[index], dy),
        Op::Binary(op) => {
            let side = if index == 0 { Side::Left } else { Side::Right };
            Kernel::BinaryGradient { op, side, a: origin.operand(0), b: origin.operand(1), dy }
        }
        Op::Statistic(_) => Kernel::Copy { x: dy },
        Op::Cast => Kernel::Cast { x: dy },
        Op::Affine(span) => return normalize::affine_gradient(span, origin, index, dy),
        Op::Normalize => Kernel::NormalizeGradient { y, dy, scales: origin.operand(1) },
        Op::Transpose(Swap { rows, columns, inner }) => {
            Kernel::Transpose { x: dy, swap: Swap { rows: columns, columns: rows, inner } }
        }
        Op::Sum(span) => Kernel::Broadcast { x: dy, span },
        Op::Max(span) => return reduce::max_gradient(span, x, y, dy),
        Op::Broadcast(span) => Kernel::Reduce { op: Reduction::Sum, x: dy, span },
        Op::Gather(span) => Kernel::Scatter { x: dy, index: origin.operand(1), span },
        Op::Narrow(section) => {
            let mut dx = x.sibling(Kernel::Fill { value: 0.0 })?;
            return dx.run(Kernel::AccumulateSection { x: dy, section }).map(|()| dx);
        }
        Op::Concat(sections) => Kernel::Extract { x: dy, section: sections[index] },
        Op::Pool(op, patches) => Kernel::PoolGradient { op, x, dy, patches },
    })
}

//! A sum tree, which draws slots in proportion to their priorities in logarithmic time.

#[derive(Clone, Copy)]
struct Node {
    sum: f64,
    /// Over the slots that are in use.
    min: f64,
}

/// Node `i` covers nodes `2i` and `2i + 1`. The second half of the nodes begins with the slots.
///
/// Their number is a power of two, so slots that are not in use change no sum and no draw. A run
/// that is extended into a larger tree therefore draws what a longer run would have.
pub(super) struct SumTree {
    nodes: Vec<Node>,
    slots: usize,
}

impl SumTree {
    /// At most.
    pub const BYTES_PER_SLOT: usize = 4 * size_of::<Node>();

    pub fn new(slots: usize) -> Self {
        let unused = Node { sum: 0.0, min: f64::INFINITY };
        Self { nodes: vec![unused; 2 * slots.next_power_of_two()], slots }
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    fn first_leaf(&self) -> usize {
        self.nodes.len() / 2
    }

    /// A slot of priority 0 is never drawn. Sums are made afresh, so that rounding errors cannot build up.
    pub fn set(&mut self, slot: usize, priority: f64) {
        let mut node = self.first_leaf() + slot;
        let min = if priority > 0.0 { priority } else { f64::INFINITY };
        self.nodes[node] = Node { sum: priority, min };
        while node > 1 {
            node /= 2;
            let [left, right] = [self.nodes[2 * node], self.nodes[2 * node + 1]];
            self.nodes[node] = Node { sum: left.sum + right.sum, min: left.min.min(right.min) };
        }
    }

    pub fn get(&self, slot: usize) -> f64 {
        self.nodes[self.first_leaf() + slot].sum
    }

    /// The slot that lies the fraction `place` of the way through the total. It is always in use.
    pub fn find(&self, place: f64) -> usize {
        let (mut node, mut left_over) = (1, place * self.nodes[1].sum);
        while node < self.first_leaf() {
            node *= 2;
            if left_over >= self.nodes[node].sum && self.nodes[node + 1].sum > 0.0 {
                left_over -= self.nodes[node].sum;
                node += 1;
            }
        }
        node - self.first_leaf()
    }

    /// The importance weight of a slot, which is 1 for the least likely one.
    pub fn weight(&self, slot: usize, beta: f64) -> f64 {
        libm::pow(self.nodes[1].min / self.get(slot), beta)
    }
}

#[cfg(test)]
mod tests {
    use thorndike_envs::Rng;

    use super::*;

    fn shares(tree: &SumTree) -> Vec<f64> {
        let mut shares = vec![0.0; tree.slots()];
        (0..4096).for_each(|i| shares[tree.find(f64::from(i) / 4096.0)] += 1.0 / 4096.0);
        shares
    }

    #[test]
    fn priorities_of_one_and_three() {
        let mut tree = SumTree::new(2);
        tree.set(0, 1.0);
        tree.set(1, 3.0);
        assert_eq!(shares(&tree), [0.25, 0.75]);
        assert_eq!([0, 1].map(|slot| tree.weight(slot, 1.0)), [1.0, 1.0 / 3.0]);
    }

    #[test]
    fn any_number_of_slots_is_drawn_in_proportion_and_unused_ones_never() {
        let mut rng = Rng::stream(0, "test", 0);
        for slots in 1..20 {
            let (mut tree, mut model) = (SumTree::new(slots), vec![0.0; slots]);
            for _ in 0..slots {
                let slot = rng.below(slots);
                model[slot] = rng.uniform(0.1, 5.0);
                tree.set(slot, model[slot]);
            }
            let total: f64 = model.iter().sum();
            assert!(
                shares(&tree).iter().zip(&model).all(|(share, p)| (share - p / total).abs() < 1e-3)
            );
            assert!(model[tree.find(0.0)] > 0.0 && model[tree.find(1.0)] > 0.0);
        }
    }
}

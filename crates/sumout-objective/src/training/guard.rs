//! Lets a GPU take steps while the host runs ahead. A step that fails changes nothing, and neither
//! does any that is queued behind it.
//!
//! ```text
//! place:    0    1    2    3
//! finite:   yes  yes  no   yes
//! allowed:  yes  yes  no   no
//! taken:    1    2    2    2
//! ```

use sumout_ir::{Binary, Graph, InputId, NodeId, Origin, Role, Ty};

/// The two counters by which a queue of steps stops at its first failure.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    /// How many steps the host has queued before this one.
    pub place: InputId,
    /// How many of the queue the device has taken.
    pub taken: InputId,
}

/// What a guard decides in one step.
#[derive(Clone, Copy)]
pub(crate) struct Verdict {
    /// Whether the step may update.
    pub allowed: NodeId,
    /// The next value of [`Guard::taken`].
    pub taken: NodeId,
}

impl Guard {
    /// Counts up to this are exact in f32.
    pub const LONGEST_QUEUE: u64 = 1 << 23;

    pub(crate) fn new(graph: &mut Graph) -> Self {
        graph.origin = Origin::default();
        let (place, _) = graph.add_input("(steps queued)", &[], Ty::Float, Role::Setting);
        let (taken, _) = graph.add_input("(steps taken)", &[], Ty::Float, Role::Optimiser);
        Self { place, taken }
    }

    /// The verdict on a step, given what must be `finite` and what must be `zero`.
    pub(crate) fn verdict(
        self,
        graph: &mut Graph,
        finite: [NodeId; 2],
        zero: [NodeId; 2],
    ) -> Verdict {
        let place = graph.input(self.place).node;
        let is_first = graph.with_number(Binary::Equal, place, 0.0);
        let taken_before = graph.select(is_first, place, graph.input(self.taken).node);
        let are_finite = finite.map(|node| graph.is_finite(node));
        let are_zero = zero.map(|node| graph.with_number(Binary::Equal, node, 0.0));
        let mut allowed = graph.binary(Binary::Equal, taken_before, place);
        for condition in are_finite.into_iter().chain(are_zero) {
            allowed = graph.binary(Binary::And, allowed, condition);
        }
        let step = graph.to_float(allowed);
        let taken = graph.add(taken_before, step);
        Verdict { allowed: graph.seal(allowed), taken: graph.seal(taken) }
    }
}

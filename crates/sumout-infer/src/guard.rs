//! Lets a GPU take steps while the host runs ahead. A step that fails changes nothing, and neither does
//! any that is queued behind it.

use sumout_ir::{Binary, Graph, InputId, NodeId, Origin, Role, Ty};

/// Counts up to this are exact in f32.
pub const LONGEST_QUEUE: u64 = 1 << 23;

#[derive(Clone, Copy, Debug)]
pub struct Guard {
    /// How many steps the host has queued before this one.
    pub place: InputId,
    /// How many of the queue the device has taken.
    pub taken: InputId,
}

impl Guard {
    pub fn new(graph: &mut Graph) -> Self {
        graph.origin = Origin::default();
        let [place, taken] =
            [("(steps queued)", Role::Setting), ("(steps taken)", Role::Optimiser)]
                .map(|(name, role)| graph.add_input(name, &[], Ty::Float, role).0);
        Self { place, taken }
    }

    /// Whether a step may update, given what must be `finite` and what must be `zero`; and then the count
    /// of steps taken.
    pub fn verdict(self, graph: &mut Graph, finite: [NodeId; 2], zero: [NodeId; 2]) -> [NodeId; 2] {
        let [place, taken] = [self.place, self.taken].map(|input| graph.input(input).node);
        let is_first = graph.with_number(Binary::Equal, place, 0.0);
        let before = graph.select(is_first, place, taken);
        let conditions = [
            finite.map(|node| graph.is_finite(node)),
            zero.map(|node| graph.with_number(Binary::Equal, node, 0.0)),
        ];
        let is_next = graph.binary(Binary::Equal, before, place);
        let allowed = conditions
            .concat()
            .into_iter()
            .fold(is_next, |all, condition| graph.binary(Binary::And, all, condition));
        let step = graph.to_float(allowed);
        [allowed, graph.add(before, step)].map(|node| graph.seal(node))
    }
}

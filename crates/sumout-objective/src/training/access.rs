//! How an update reaches a parameter and its moments.

use sumout_ir::{Graph, InputId, NodeId};

use super::lazy::Rows;

/// Reads and writes one parameter and its moments: whole, or the rows of a batch.
pub struct Access<'a> {
    pub rows: Option<Rows>,
    /// Nothing changes unless this holds.
    pub allowed: NodeId,
    pub stores: &'a mut Vec<NodeId>,
}

impl Access<'_> {
    pub fn read(&self, graph: &mut Graph, input: InputId) -> NodeId {
        match self.rows {
            Some(rows) => rows.read(graph, input),
            None => graph.input(input).node,
        }
    }

    pub fn write(&mut self, graph: &mut Graph, input: InputId, value: NodeId) {
        let before = self.read(graph, input);
        let value = graph.select(self.allowed, value, before);
        self.stores.push(match self.rows {
            Some(rows) => rows.write(graph, input, value),
            None => graph.store(input, value),
        });
    }

    /// Sets `moment` to `kept` times itself plus `added` times `latest`, and returns that.
    pub fn blend(
        &mut self,
        graph: &mut Graph,
        moment: InputId,
        kept: f64,
        latest: NodeId,
        added: f64,
    ) -> NodeId {
        let before = self.read(graph, moment);
        let kept = graph.scale(before, kept);
        let added = graph.scale(latest, added);
        let after = graph.add(kept, added);
        self.write(graph, moment, after);
        after
    }
}

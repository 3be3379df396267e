//! The checks that a fit's first data get, for data that have yet to replace them.

use sumout_ir::{DimId, Graph, NodeId};
use sumout_model::{Result, Warning, new_warning};
use sumout_objective::Joint;
use sumout_objective::checks::{self, Suspect};
use sumout_runtime::Incoming;

use super::locate::{in_digits, search_order};
use super::message::describe;

/// What [`check_data`](super::check_data) looks for, made once for a stream of data.
pub struct DataChecks {
    graph: Graph,
    /// One for each of the suspects of the data.
    checks: Vec<Check>,
    /// Each doubt that the data alone can raise, with where it arises.
    doubts: Vec<(NodeId, Warning)>,
}

/// A [`Suspect`], without what it borrows.
struct Check {
    hits: NodeId,
    shown: NodeId,
    order: Vec<DimId>,
    plates: Vec<DimId>,
}

impl DataChecks {
    pub fn new(graph: &Graph, joint: &Joint) -> Self {
        let mut graph = graph.clone();
        let suspects = checks::of_data(&mut graph, joint);
        let check = |suspect: &Suspect| Check {
            hits: suspect.hits,
            shown: suspect.shown,
            order: search_order(&graph, suspect),
            plates: suspect.site.plates.clone(),
        };
        let checks = suspects.iter().map(check).collect();
        let mut doubts = Vec::new();
        for member in joint.members() {
            for doubt in &member.site.doubts {
                if graph.fixed_by_data(&[doubt.arises])[&doubt.arises] {
                    let warning = new_warning(doubt.kind, &member.site.name, doubt.message);
                    doubts.push((graph.to_float(doubt.arises), warning));
                }
            }
        }
        Self { graph, checks, doubts }
    }

    /// The warnings that the data earn, as far as the host can tell cheaply.
    pub fn doubts(&self, incoming: &Incoming) -> Vec<Warning> {
        let arises = |&hits: &NodeId| {
            incoming.first_hit(&self.graph, hits, hits, &self.graph[hits].dims).is_some()
        };
        self.doubts.iter().filter(|(hits, _)| arises(hits)).map(|(_, own)| own.clone()).collect()
    }

    /// Refuses data that no parameters could make right, as far as the host can tell cheaply.
    pub fn run(&self, incoming: &Incoming, joint: &Joint) -> Result<()> {
        for (at, Check { hits, shown, order, plates }) in self.checks.iter().enumerate() {
            // A site in an empty plate has no element to be wrong.
            if incoming.sizes().count(plates) == 0 {
                continue;
            }
            if let Some(hit) = incoming.first_hit(&self.graph, *hits, *shown, order) {
                let mut graph = self.graph.clone();
                let suspects = checks::of_data(&mut graph, joint);
                let number = in_digits(hit.number, incoming.precision());
                return describe(&suspects[at], &graph, joint, &number).row(hit.row).fail();
            }
        }
        Ok(())
    }
}

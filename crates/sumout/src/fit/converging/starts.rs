//! Places for a search to start from.

use sumout_ir::random::Key;
use sumout_ir::{Graph, NodeId, Noise};
use sumout_model::Result;
use sumout_model::record::Record;
use sumout_objective::forward::{ForwardModel, JointDraw, Source};
use sumout_runtime::Query;

use super::centres::{MOST_STARTS, covered_sites};
use super::layout::Layout;
use crate::fit::state::Fit;

/// Keeps their random numbers apart from those of steps and queries.
const SALT: u64 = 0x7374_6172;

impl Fit {
    /// Whether the user has said where any site starts.
    pub(super) fn has_given_starts(&self) -> bool {
        covered_sites(self.runtime.record()).iter().any(|own| own.site.is_started)
    }

    /// The starts that the parameters of `layout` would have with other seeds.
    pub(super) fn own_starts(&mut self, layout: &Layout) -> Result<Vec<Vec<f64>>> {
        let parameters = &self.runtime.record().parameters;
        let roots = layout.blocks.iter().map(|block| parameters[block.position].start).collect();
        let mut starts = self.starts_from(layout, self.runtime.graph().clone(), roots)?;
        starts.dedup();
        Ok(starts)
    }

    /// Starts that ignore the user's. Draws from the prior, which know the model's units, take turns
    /// with numbers near 0, which suit a prior that is vague or improper.
    pub(in crate::fit) fn spread_starts(&mut self, layout: &Layout) -> Result<Vec<Vec<f64>>> {
        let record: &Record = self.runtime.record();
        let mut graph: Graph = record.graph.clone();
        let model = ForwardModel::new(&self.objective, record, &mut graph, &[]);
        let mut draw = JointDraw::new(&model, &mut graph, Source::Prior);
        let mut roots: Vec<NodeId> = vec![graph.constant(f64::NAN); layout.blocks.len()];
        let covered = covered_sites(record);
        for (root, block) in roots.iter_mut().zip(&layout.blocks) {
            let own = covered.iter().find(|own| own.site.location == block.position);
            *root = match own.map(|own| own.site.unconstrained) {
                Some(Some(node)) => draw.apply(&mut graph, node).unwrap_or(*root),
                Some(None) => *root,
                None => record.parameters[block.position].start,
            };
        }
        // A prior that cannot be drawn from gives no starts, and is no fault in a model.
        let from_prior: Vec<Vec<f64>> = self.starts_from(layout, graph, roots).unwrap_or_default();
        self.runtime.check_device()?;

        let mut starts: Vec<Vec<f64>> = Vec::new();
        for number in 0..MOST_STARTS {
            let key = Key::new(self.state.seed ^ SALT, number as u64).stream(u32::MAX);
            let drawn: Option<&Vec<f64>> = from_prior.get(number).filter(|_| number % 2 == 0);
            let element = |at: usize| match drawn {
                Some(drawn) if drawn[at].is_finite() => drawn[at],
                _ => 4.0 * key.draw(Noise::Uniform, at as u64) - 2.0,
            };
            starts.push((0..layout.count()).map(element).collect());
        }
        Ok(starts)
    }

    /// Draws of `roots`, which have the shapes of the blocks of `layout`.
    fn starts_from(
        &mut self,
        layout: &Layout,
        graph: Graph,
        roots: Vec<NodeId>,
    ) -> Result<Vec<Vec<f64>>> {
        let seed: u64 = self.state.seed ^ SALT;
        let starts = self.runtime.query(Query::new(graph, roots), |query| {
            let mut starts: Vec<Vec<f64>> = vec![Vec::new(); MOST_STARTS];
            for (number, start) in starts.iter_mut().enumerate() {
                query.run(0, Key::new(seed, number as u64));
                for (output, block) in layout.blocks.iter().enumerate() {
                    block.gather(query, output, |element| start.push(element));
                }
            }
            Ok(starts)
        });
        self.runtime.ranks().agree("drawing starts", starts)
    }
}

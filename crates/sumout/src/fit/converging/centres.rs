//! With its noise at 0, an automatic guide is a point, and the loss is the model's negative log
//! density there. This finds the coordinates of that density, and its modes.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::random::Key;
use sumout_ir::{Graph, InputId, NodeId, Op};
use sumout_model::Result;
use sumout_model::record::{AutomaticSite, Family, Record, Site, SiteKind};
use sumout_objective::{Meaning, WholeLoss, meanings};
use sumout_optimise::{Goal, MATRICES_HELD, Search};
use sumout_runtime::Query;

use super::effort::Effort;
use super::layout::{Block, Layout};
use crate::fit::state::Fit;

/// The most coordinates for which a Hessian is formed, if a guide has a full covariance anyway,
pub(super) const MOST_CORRELATED: usize = 1000;
/// and otherwise.
const MOST_COORDINATES: usize = 300;
/// With more than these, each start is dear.
const MANY_COORDINATES: usize = 100;
/// A search takes about this many evaluations for each coordinate.
const EVALUATIONS_PER_COORDINATE: f64 = 60.0;
/// The most starts of one search.
pub(super) const MOST_STARTS: usize = 48;

/// A site of an automatic guide.
#[derive(Clone, Copy)]
pub(in crate::fit) struct Covered {
    pub site: AutomaticSite,
    pub family: Family,
    /// Which of the automatic guides has it.
    pub guide: usize,
}

/// The loss as a function of the guides' centres, and of the parameters that belong to no guide.
pub(in crate::fit) struct Centres {
    pub loss: WholeLoss,
    /// The locations of normals come last.
    pub layout: Layout,
    /// The elements of the layout that the loss depends on.
    pub axes: Vec<Range<usize>>,
    /// The sites that have normal guides, in order.
    pub normals: Vec<Covered>,
    /// Whether the fit's loss is the divergence of a normal from this density, and nothing else.
    pub is_plain: bool,
    /// How many evaluations are worth their time.
    pub evaluations: f64,
    /// The guide's parameters that are 0 at a centre.
    pub cleared: Vec<InputId>,
    /// Whether the model is of a kind that often has lesser modes.
    is_rugged: bool,
}

/// Each site that an automatic guide has.
pub(in crate::fit) fn covered_sites(record: &Record) -> Vec<Covered> {
    let mut covered: Vec<Covered> = Vec::new();
    for (guide, own) in record.automatic.iter().enumerate() {
        covered.extend(own.sites.iter().map(|&site| Covered { site, family: own.family, guide }));
    }
    covered
}

fn has_node(graph: &Graph, roots: &[NodeId], is_wanted: impl Fn(&Op) -> bool) -> bool {
    graph.cone(roots).into_iter().any(|node| is_wanted(&graph[node].op))
}

/// Whether automatic guides draw all that the guide draws.
pub(super) fn is_all_automatic(record: &Record) -> bool {
    let is_drawn = |site: &&Site| matches!(site.kind, SiteKind::Drawn { .. });
    let automatic: usize = record.automatic.iter().map(|guide| guide.sites.len()).sum();
    record.guide.iter().filter(is_drawn).count() == automatic
}

impl Centres {
    /// What makes one mode better than another for this guide.
    pub fn goal(&self) -> Goal {
        if self.normals.is_empty() { Goal::Depth } else { Goal::Mass }
    }

    pub fn search(&self, seed: u64) -> Search {
        let usual = Search::new(self.goal(), seed);
        if self.is_rugged {
            Search { fewest: 10, most: MOST_STARTS, ..usual }
        } else if self.axes.len() > MANY_COORDINATES {
            Search { fewest: 2, most: 6, ..usual }
        } else {
            usual
        }
    }

    /// How many numbers a search holds on the host.
    pub fn numbers_held(&self) -> usize {
        MATRICES_HELD * self.axes.len().pow(2) + 2 * MOST_STARTS * self.layout.count()
    }

    /// The coordinates of a vector of the layout.
    pub fn coordinates(&self, values: &[f64]) -> Vec<f64> {
        self.axes.iter().map(|axis| values[axis.start]).collect()
    }
}

impl Fit {
    /// A normal latent whose scale is another latent's. Where data are few, the two make a funnel.
    pub(in crate::fit) fn centred_site(&self) -> Option<&Site> {
        let sites: &[Site] = &self.objective.neutral.sites;
        let latents = || sites.iter().filter(|site| site.kind == SiteKind::Latent);
        let values: FxHashSet<NodeId> = latents().map(|site| site.value).collect();
        let graph = self.runtime.graph();
        let scales: Vec<NodeId> = latents().filter_map(|site| Some(site.normal?.scale)).collect();
        let is_latent = graph.downstream(&graph.cone(&scales), |node| values.contains(&node));
        latents().find(|site| site.normal.is_some_and(|form| is_latent[&form.scale]))
    }

    /// The density at the centres, if the guide has such a thing and a Hessian of it is affordable.
    pub(in crate::fit) fn centres(&mut self, whole: &WholeLoss) -> Result<Option<Centres>> {
        let record: &Record = self.runtime.record();
        if whole.is_random() && !is_all_automatic(record) {
            return Ok(None);
        }
        let covered: Vec<Covered> = covered_sites(record);
        let normals: Vec<Covered> =
            covered.iter().copied().filter(|own| own.family != Family::Point).collect();
        let mut is_of_normal: Vec<bool> = vec![false; record.parameters.len()];
        for guide in record.automatic.iter().filter(|guide| guide.family != Family::Point) {
            is_of_normal[guide.parameters.clone()].fill(true);
        }
        let frozen: &[bool] = &self.settings.frozen;
        let others: Vec<usize> =
            (0..frozen.len()).filter(|&at| !is_of_normal[at] && !frozen[at]).collect();
        let locations = normals.iter().map(|own| own.site.location);
        let layout = Layout::new(&self.runtime, others.iter().copied().chain(locations.clone()));

        let has_blocks: bool = normals.iter().any(|own| own.family.has_blocks());
        let count: usize = layout.count();
        let needed: f64 = EVALUATIONS_PER_COORDINATE * count as f64;
        let effort = Effort::new(&self.runtime, whole);
        let is_laplace: bool = normals.iter().any(|own| own.family == Family::Laplace);
        let is_affordable: bool = if has_blocks {
            count <= MOST_CORRELATED && (is_laplace || needed <= 10.0 * effort.passes())
        } else {
            count <= MOST_COORDINATES && needed <= effort.passes()
        };
        let meanings: Vec<Meaning> = meanings(record);
        let has_network: bool = whole.is_random()
            && !is_laplace
            && others.iter().any(|&at| meanings[at] == Meaning::Weights);
        let is_held: bool = is_of_normal.iter().zip(frozen).any(|(&own, &frozen)| own && frozen);
        if !is_affordable || has_network || is_held {
            return Ok(None);
        }

        let mut is_cleared: Vec<bool> = is_of_normal;
        locations.for_each(|at| is_cleared[at] = false);
        let cleared = self.parameters.iter().zip(is_cleared).filter(|&(_, is_cleared)| is_cleared);
        let cleared: Vec<InputId> = cleared.map(|(&input, _)| input).collect();
        let densities: Vec<NodeId> =
            self.objective.neutral.sites.iter().map(|site| site.log_density).collect();
        let has_own_noise: bool =
            has_node(&record.graph, &densities, |op| matches!(op, Op::Random(..)));
        let is_rugged: bool = !whole.joint.variables.is_empty()
            || record.model.iter().any(|site| site.family.contains("::Mixture<"))
            || has_node(&record.graph, &densities, |op| matches!(op, Op::Carry(..)));
        let (axes, is_unweighted) = self.axes(whole, &layout, &covered)?;
        Ok(Some(Centres {
            loss: whole.clone().at_centres(&cleared),
            is_plain: others.is_empty() && is_unweighted && !has_own_noise,
            evaluations: effort.passes().max(4.0 * needed),
            cleared,
            layout,
            axes,
            normals,
            is_rugged,
        }))
    }

    /// The elements of `layout` that count, and whether each of them always counts once.
    fn axes(
        &mut self,
        whole: &WholeLoss,
        layout: &Layout,
        covered: &[Covered],
    ) -> Result<(Vec<Range<usize>>, bool)> {
        let mut graph: Graph = whole.graph.clone();
        let sites = whole.joint.guide.iter().map(|member| (&*member.site.name, &member.site));
        let sites: FxHashMap<&str, &Site> = sites.collect();
        let mut is_unweighted: bool = true;
        let mut counts: Vec<NodeId> = vec![graph.truth(true); layout.blocks.len()];
        for own in covered {
            let is_own = |block: &Block| block.position == own.site.location;
            let Some(number) = layout.blocks.iter().position(is_own) else { continue };
            let site: &Site = sites[&*self.runtime.record().model[own.site.position].name];
            let order = &graph.input(layout.blocks[number].input).order;
            let is_fixed = graph.fixed_by_data(&site.masks);
            let is_on_rows = |node: NodeId| graph[node].dims.iter().all(|dim| order.contains(dim));
            let mut conditions: Vec<NodeId> = site.masks.clone();
            conditions.retain(|mask| is_fixed[mask] && is_on_rows(*mask));
            is_unweighted &= conditions.len() == site.masks.len()
                && site.plates.iter().all(|dim| order.contains(dim))
                && graph.as_constant(site.scale) == Some(1.0);
            conditions.push(own.site.free);
            counts[number] = graph.all_of(&conditions);
        }

        let mut axes: Vec<Range<usize>> = Vec::new();
        if counts.iter().all(|&node| graph.always(node)) {
            axes.extend((0..layout.count()).map(|at| at..at + 1));
            return Ok((axes, is_unweighted));
        }
        let outcome = self.runtime.query(Query::new(graph, counts), |query| {
            query.run(0, Key::default());
            for (output, block) in layout.blocks.iter().enumerate() {
                let mut at: usize = block.range.start;
                block.gather(query, output, |counts| {
                    axes.extend((counts != 0.0).then_some(at..at + 1));
                    at += 1;
                });
            }
            Ok(())
        });
        self.runtime.ranks().agree("finding coordinates", outcome)?;
        Ok((axes, is_unweighted))
    }
}

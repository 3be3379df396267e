//! The result of integration as sites. The members of each cluster keep their checks and lose their
//! densities, and factors after the model's own sites have the integral.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Graph, NodeId};
use sumout_model::record::{Site, SiteKind, quoted_dims};
use sumout_model::{ErrorKind, Result};

use super::cluster::{Cluster, is_marked};
use super::equation::Term;
use super::linear::substitute;
use super::system::{System, readings};
use crate::origin::enter;

/// The elimination of one unit, for a report.
#[derive(Clone, Debug)]
pub struct Integral {
    /// Its sites.
    pub names: Vec<Arc<str>>,
    /// It is done once for each element of these.
    pub plates: Dims,
    /// The dense dimensions of each of its unknowns, and of each that it is tied to.
    pub unknowns: Vec<Dims>,
}

/// A model without marked sites.
pub struct Integrated {
    pub sites: Vec<Site>,
    pub integrals: Vec<Integral>,
}

/// `sites` with the marked ones integrated out, or `None` if none is marked.
pub fn integrate(
    graph: &mut Graph,
    sites: &[Site],
    is_minibatch: impl Fn(DimId) -> bool,
) -> Result<Option<Integrated>> {
    if !sites.iter().any(is_marked) {
        return Ok(None);
    }
    let zero: NodeId = graph.constant(0.0);
    let mut result = Integrated { sites: sites.to_vec(), integrals: Vec::new() };
    for cluster in Cluster::all(graph, sites)? {
        let readings = readings(graph, &cluster)?;
        let system = System::new(graph, &cluster, &readings)?;
        let has_batches: bool = system.check_top(graph, &cluster, &is_minibatch)?;
        let first: &Site = cluster.first();
        enter(graph, first);
        // Terms are cheapest, and round least, where they lie. A sum or a weight needs them
        // together.
        let is_joined: bool = system.check_classes(graph, &cluster)?
            || has_batches
            || !graph[first.scale].dims.is_empty();
        let totals = if is_joined { system.total_at_the_top(graph) } else { system.totals(graph) };
        for (plates, node) in totals {
            result.sites.push(Site {
                scale: first.scale,
                ..first.factor_like(graph, node, plates.to_vec())
            });
        }
        for &at in &cluster.members {
            result.sites[at].log_density = zero;
        }
        result.integrals.extend(system.integrals());
    }

    let zeros: FxHashMap<NodeId, NodeId> =
        sites.iter().filter(|site| is_marked(site)).map(|site| (site.value, zero)).collect();
    let densities: Vec<NodeId> = result.sites.iter().map(|site| site.log_density).collect();
    assert!(graph.cone(&densities).iter().all(|own| !zeros.contains_key(own)), "one is left");
    for site in &mut result.sites {
        *site = Site {
            draw: None,
            completion: None,
            conditional: None,
            gaussian: None,
            ..site.clone()
        };
    }
    let nodes: Vec<NodeId> =
        result.sites.iter_mut().flat_map(Site::nodes_mut).map(|node| *node).collect();
    let at_zeros: Vec<NodeId> = substitute(graph, &nodes, &zeros);
    for (node, new) in result.sites.iter_mut().flat_map(Site::nodes_mut).zip(at_zeros) {
        *node = new;
    }
    Ok(Some(result))
}

impl System<'_> {
    /// The plates along which the whole cluster is independent.
    fn top_plates(&self) -> Dims {
        let top: usize = self.layout.turns.last().expect("a cluster has a unit").unit;
        let chain = self.layout.chain.as_ref().filter(|chain| chain.unit == top);
        self.layout.units[top].plates.without(chain.map(|chain| chain.time.dim).as_slice())
    }

    /// Refuses a minibatch or a weight that varies within one integral. Returns whether there is a
    /// minibatch.
    fn check_top(
        &self,
        graph: &Graph,
        cluster: &Cluster,
        is_minibatch: &impl Fn(DimId) -> bool,
    ) -> Result<bool> {
        let plates: Dims = self.top_plates();
        let top: &Site = self.site_of(self.layout.turns.last().expect("it has a unit").unit);
        for site in cluster.members.iter().map(|&at| &self.sites[at]) {
            if let Some(&batch) =
                site.plates.iter().find(|&&dim| is_minibatch(dim) && !plates.has(dim))
            {
                let message = format!(
                    "it is summed out, but `{}` depends on it from inside the minibatch {}, which \
                     would bias the loss; use all rows, or subsample whole groups",
                    site.name,
                    quoted_dims(graph, &[batch])
                );
                return top.error(ErrorKind::EnumeratedOutsideSubsample, message).fail();
            }
        }
        if !graph[top.scale].dims.within(&plates) {
            let message = "its scale varies within one integral; let the scale vary only along \
                           plates that enclose all that is summed out with it";
            return top.error(ErrorKind::ScaleMismatch, message).fail();
        }
        Ok(plates.iter().any(|&dim| is_minibatch(dim)))
    }

    /// Refuses a discrete site that is summed out and varies within one integral. Returns whether
    /// the integral depends on any other.
    fn check_classes(&self, graph: &Graph, cluster: &Cluster) -> Result<bool> {
        let plates: Dims = self.top_plates();
        let mut has_class: bool = false;
        for reader in cluster.members.iter().map(|&at| &self.sites[at]) {
            let roots: Vec<NodeId> =
                [&[reader.log_density, reader.scale], &reader.masks[..]].concat();
            let cone: Vec<NodeId> = graph.cone(&roots);
            let is_read = |site: &&Site| {
                matches!(site.kind, SiteKind::Finite(_)) && cone.binary_search(&site.value).is_ok()
            };
            for class in self.sites.iter().filter(is_read) {
                has_class = true;
                let within: Dims =
                    class.plate_set().without(&plates).intersection(&self.all_plates());
                if !within.is_empty() {
                    let message = format!(
                        "it is summed out, and so is `{}`, which switches `{}` at each element of \
                         {}. Their joint sum has too many terms; have one `{0}` for each whole \
                         group or sequence, or remove `summed_out`",
                        class.name,
                        reader.name,
                        quoted_dims(graph, &within)
                    );
                    let error = sumout_model::new_error(ErrorKind::DependenceLeavesPlate, message);
                    return error.site(&cluster.first().name).at(reader.line).fail();
                }
            }
        }
        Ok(has_class)
    }

    fn all_plates(&self) -> Dims {
        let of_units = self.layout.units.iter().map(|unit| &unit.plates);
        let of_equations = self.layout.equations.iter().map(|(reading, _)| &reading.dims);
        of_units.chain(of_equations).flat_map(|dims| dims.to_vec()).collect()
    }

    /// The sum of the terms that have the same dimensions.
    pub fn totals(&self, graph: &mut Graph) -> BTreeMap<Dims, NodeId> {
        let mut terms: BTreeMap<Dims, Vec<NodeId>> = BTreeMap::new();
        for Term { node, dims, .. } in &self.terms {
            terms.entry(dims.clone()).or_default().push(*node);
        }
        terms.into_iter().map(|(dims, nodes)| (dims, graph.add_all(&nodes))).collect()
    }

    /// The sum of all the terms, for each element of the top plates.
    fn total_at_the_top(&self, graph: &mut Graph) -> BTreeMap<Dims, NodeId> {
        let mut of_units: Vec<Vec<NodeId>> = vec![Vec::new(); self.layout.units.len()];
        for Term { node, dims, unit, place } in &self.terms {
            of_units[*unit].push(place.add_up(graph, *node, dims));
        }
        let top: Dims = self.top_plates();
        let mut totals: Vec<NodeId> = Vec::new();
        for turn in &self.layout.turns {
            let plates: &Dims = &self.layout.units[turn.unit].plates;
            let total: NodeId = graph.add_all(&of_units[turn.unit]);
            let mut later = self.layout.turns.iter().map(|own| own.unit);
            match later.find_map(|unit| Some((unit, turn.above.get(&unit)?))) {
                Some((unit, place)) => of_units[unit].push(place.add_up(graph, total, plates)),
                None => totals.push(graph.sum(total, &plates.without(&top))),
            }
        }
        [(top, graph.add_all(&totals))].into()
    }

    fn integrals(&self) -> impl Iterator<Item = Integral> {
        self.layout.turns.iter().map(|turn| {
            let unit = &self.layout.units[turn.unit];
            let tied = [&turn.unit].into_iter().chain(turn.above.keys());
            Integral {
                names: unit.sites.iter().map(|&at| self.sites[at].name.clone()).collect(),
                plates: unit.plates.clone(),
                unknowns: tied.flat_map(|&own| self.layout.dense(self.sites, own)).collect(),
            }
        })
    }
}

//! Finds the sites that are integrated together, and refuses any use of a marked site that is not
//! linear in the mean of a normal one.

use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use sumout_ir::{Graph, NodeId};
use sumout_model::record::{Gaussian, Site, SiteKind};
use sumout_model::{ErrorKind, NewError, Result, new_error};

use super::linear::Linear;

/// Some marked sites that are tied to each other, and all the sites that read them.
pub struct Cluster<'a> {
    /// All the model's.
    pub sites: &'a [Site],
    /// The positions of its own, in order.
    pub members: Vec<usize>,
}

pub fn is_marked(site: &Site) -> bool {
    site.kind == SiteKind::Integrated
}

/// All that `site` reads. Its density may have simplified a parameter away, as x - (-b) does -b.
fn roots(site: &Site) -> Vec<NodeId> {
    let mut roots: Vec<NodeId> = vec![site.value, site.log_density, site.scale];
    roots.extend(&site.masks);
    if let Some(form) = site.as_gaussian() {
        roots.push(form.loc);
        roots.extend(spread(&form));
    }
    roots
}

/// The parameters of `form` but its mean.
fn spread(form: &Gaussian) -> impl Iterator<Item = NodeId> {
    let bounds = form.truncation.iter().flat_map(|own| own.bounds);
    bounds.chain([form.scale]).chain(form.present)
}

impl<'a> Cluster<'a> {
    /// The positions of its marked sites.
    pub fn marked(&self) -> impl Iterator<Item = usize> {
        self.members.iter().copied().filter(|&at| is_marked(&self.sites[at]))
    }

    /// Its first marked site, after which the work on it is named.
    pub fn first(&self) -> &'a Site {
        &self.sites[self.marked().next().expect("a cluster has a marked site")]
    }

    /// Each cluster of `sites`.
    pub fn all(graph: &Graph, sites: &'a [Site]) -> Result<Vec<Self>> {
        let marked = sites.iter().enumerate().filter(|(_, site)| is_marked(site));
        let marked: FxHashMap<NodeId, usize> = marked.map(|(at, site)| (site.value, at)).collect();
        let all_roots: Vec<NodeId> = sites.iter().flat_map(roots).collect();
        let reached = Linear::new(graph, &all_roots, |node| marked.contains_key(&node));
        let blame = Blame { graph, sites, marked: &marked };

        let mut readers: Vec<(usize, Vec<NodeId>)> = Vec::new();
        for (at, site) in sites.iter().enumerate() {
            if roots(site).into_iter().any(|root| reached.has(root)) {
                readers.push((at, blame.linear_nodes(site, &reached)?));
            }
        }
        let nodes: Vec<NodeId> = readers.iter().flat_map(|(_, nodes)| nodes.clone()).collect();
        let means = Linear::new(graph, &nodes, |node| marked.contains_key(&node));
        if let Some(node) = means.first_nonlinear(graph) {
            return blame.nonlinear(node).fail();
        }

        let mut ties: UnionFind<usize> = UnionFind::new(graph.node_count());
        for &node in &means.between {
            for source in graph.sources(node).filter(|&source| means.has(source)) {
                ties.union(node.index(), source.index());
            }
        }
        for (_, nodes) in &readers {
            ties.union(nodes[0].index(), nodes[nodes.len() - 1].index());
        }
        let mut clusters: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (at, nodes) in readers {
            clusters.entry(ties.find_mut(nodes[0].index())).or_default().push(at);
        }
        Ok(clusters.into_values().map(|members| Self { sites, members }).collect())
    }
}

/// The means to say which marked site is misused, and where.
struct Blame<'a> {
    graph: &'a Graph,
    sites: &'a [Site],
    marked: &'a FxHashMap<NodeId, usize>,
}

impl Blame<'_> {
    /// A marked site that `node` depends on.
    fn cause(&self, node: NodeId) -> &Site {
        let cone: Vec<NodeId> = self.graph.cone(&[node]);
        &self.sites[*cone.iter().find_map(|own| self.marked.get(own)).expect("it has one")]
    }

    /// Those of the value and the mean of `reader` that depend on marked sites. Nothing else of it
    /// may.
    fn linear_nodes(&self, reader: &Site, reached: &Linear) -> Result<Vec<NodeId>> {
        let refuse = |node: NodeId, misuse: &str| {
            let message = format!(
                "it is summed out, but {misuse}; it may enter only the means of normal sites, so \
                 change `{}`, or remove `summed_out`",
                reader.name
            );
            let error = new_error(ErrorKind::InvalidValue, message);
            error.site(&self.cause(node).name).at(reader.line).fail()
        };
        let name: &str = &reader.name;
        let mut scope = reader.masks.iter().chain([&reader.scale]);
        if let Some(&node) = scope.find(|&&node| reached.has(node)) {
            return refuse(node, &format!("a mask or a weight of `{name}` depends on it"));
        }
        let is_of_log: bool = reader.normal.is_some_and(|form| form.is_of_log);
        let Some(form) = reader.as_gaussian().filter(|_| !(is_of_log && reached.has(reader.value)))
        else {
            let node = if reached.has(reader.value) { reader.value } else { reader.log_density };
            return refuse(node, &format!("the {} `{name}` depends on it", reader.short_family()));
        };
        if let Some(node) = spread(&form).find(|&node| reached.has(node)) {
            return refuse(node, &format!("the spread of `{name}` depends on it"));
        }
        Ok([reader.value, form.loc].into_iter().filter(|&node| reached.has(node)).collect())
    }

    fn nonlinear(&self, node: NodeId) -> NewError {
        let cause: &Site = self.cause(node);
        let message = "it is summed out, but this line is not linear in it; it may be added, \
                       looked up, and multiplied by anything that is not summed out with it. \
                       Otherwise remove `summed_out`";
        let line = self.graph.origin_of(node).location.unwrap_or(cause.line);
        new_error(ErrorKind::InvalidValue, message).site(&cause.name).at(line)
    }
}

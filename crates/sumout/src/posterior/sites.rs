//! The table of sites.

use std::fmt;

use sumout_ir::{Binary, Graph, NodeId, Sizes, Ty};
use sumout_model::Result;
use sumout_model::record::{Site, SiteKind};
use sumout_plan::text::{extents, table};

use super::state::Posterior;
use crate::array::named_sizes;

/// A model's sites at one draw. It prints as a table.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rate = m.sample("rate", Gamma::new(2.0, 1.0));
///     m.observe("count", Poisson::new(rate), 3.0);
/// }
///
/// let table = Svi::new(model, AutoNormal::new()).build(&Data::new())?.posterior().sites()?;
/// assert_eq!(table.sites.len(), 2);
/// println!("{table}");
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SiteTable {
    /// The sites, in the model's order.
    pub sites: Vec<SiteReport>,
}

/// One row of a [`SiteTable`].
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rate = m.sample("rate", Gamma::new(2.0, 1.0));
///     m.observe("count", Poisson::new(rate), 3.0);
/// }
///
/// let table = Svi::new(model, AutoNormal::new()).build(&Data::new())?.posterior().sites()?;
/// let count = &table.sites[1];
/// assert_eq!(count.distribution, "Poisson");
/// assert!(count.is_observed && count.log_density < 0.0);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SiteReport {
    /// Its name.
    pub name: String,
    /// The type of its distribution, or `factor`.
    pub distribution: String,
    /// Whether the data give its value.
    pub is_observed: bool,
    /// The name and size of each of its plates.
    pub plates: Vec<(String, usize)>,
    /// The name and size of each dimension of one value.
    pub event: Vec<(String, usize)>,
    /// The first of its numbers.
    pub first_value: f64,
    /// Its log density, summed over its elements under their masks and scales.
    pub log_density: f64,
}

fn total_log_density(graph: &mut Graph, site: &Site) -> NodeId {
    let mut log_prob = graph.select_or(site.inside, site.log_density, f64::NEG_INFINITY);
    for &mask in &site.masks {
        log_prob = graph.select_or(mask, log_prob, 0.0);
    }
    let weighted = graph.binary(Binary::MulOrZero, log_prob, site.scale);
    graph.sum(weighted, &site.plate_set())
}

fn first_value(graph: &mut Graph, site: &Site, sizes: &Sizes) -> NodeId {
    let first = graph.typed_constant(0.0, Ty::Index);
    if sizes.count(&site.order()) == 0 {
        return graph.constant(f64::NAN);
    }
    site.order().into_iter().fold(site.value, |value, dim| graph.gather(value, dim, first))
}

impl Posterior<'_> {
    /// Each site of the model at the first draw, for debugging.
    pub fn sites(&mut self) -> Result<SiteTable> {
        let objective = self.objective.clone();
        let sites = &objective.neutral.sites;
        let mut graph = self.runtime.graph().clone();
        let mut draw = self.joint_draw(&mut graph)?;
        let mut roots = Vec::new();
        for site in sites {
            let total = total_log_density(&mut graph, site);
            let value = first_value(&mut graph, site, self.runtime.sizes());
            roots.push(draw.apply(&mut graph, value));
            roots.push(draw.apply(&mut graph, total));
        }

        self.over_draws(graph, roots, &[], |runner| {
            runner.run(0)?;
            let query = &*runner.query;
            let row = |(at, site): (usize, &Site)| SiteReport {
                name: site.name.to_string(),
                distribution: site.short_family(),
                is_observed: site.kind == SiteKind::Observed,
                plates: named_sizes(query.graph(), &site.plates, query.sizes()),
                event: named_sizes(query.graph(), &site.event, query.sizes()),
                first_value: query.scalar(2 * at),
                log_density: query.scalar(2 * at + 1),
            };
            // The library's own checks are sites without a family.
            let shown = sites.iter().enumerate().filter(|(_, site)| !site.family.is_empty());
            Ok(SiteTable { sites: shown.map(row).collect() })
        })
    }
}

impl fmt::Display for SiteTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |site: &SiteReport| {
            let mark = if site.is_observed { " (observed)" } else { "" };
            vec![
                format!("{}{mark}", site.name),
                site.distribution.clone(),
                extents(&site.plates),
                extents(&site.event),
                format!("{:.4}", site.first_value),
                format!("{:.4}", site.log_density),
            ]
        };
        let header = ["site", "distribution", "plates", "event", ">first value", ">log density"];
        table(f, &header, self.sites.iter().map(cells))
    }
}

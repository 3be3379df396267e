//! The table of sites.

use std::fmt;

use sumout_ir::{Binary, Graph, NodeId, Sizes, Ty};
use sumout_model::Result;
use sumout_model::record::{Site, SiteKind};
use sumout_objective::forward::Output;
use sumout_plan::text::{extents, table};

use super::question::Basis;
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
        let mut question = self.question()?;
        let model = question.model.clone();
        // What a prediction has inherited comes last, and is no site of the model's.
        let own = model.sites[..self.objective.neutral.sites.len()].iter();
        let sites: Vec<&Site> =
            own.filter(|own| !own.is_requirement()).map(|own| &own.site).collect();
        let sizes = self.sizes(&question.graph);
        let outputs = question.at_a_draw(Basis::Posterior, |draw, graph| {
            let mut outputs = Vec::new();
            for site in &sites {
                for node in [first_value(graph, site, &sizes), total_log_density(graph, site)] {
                    let node = draw.apply(graph, node)?;
                    outputs.push(Output { name: site.name.to_string(), node, order: Vec::new() });
                }
            }
            Ok(outputs)
        })?;
        // The table is for finding out what is wrong, so it shows even impossible data.
        question.conditions.clear();

        let roots = outputs.iter().map(|output| output.node).collect();
        self.over_draws(question, roots, &[], |runner| {
            runner.run(0)?;
            let query = &*runner.query;
            let row = |(at, site): (usize, &&Site)| SiteReport {
                name: site.name.to_string(),
                distribution: site.short_family(),
                is_observed: site.kind == SiteKind::Observed,
                plates: named_sizes(query.graph(), &site.plates, query.sizes()),
                event: named_sizes(query.graph(), &site.event, query.sizes()),
                first_value: query.scalar(2 * at),
                log_density: query.scalar(2 * at + 1),
            };
            Ok(SiteTable { sites: sites.iter().enumerate().map(row).collect() })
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

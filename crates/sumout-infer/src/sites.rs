//! The table of sites.

use std::fmt;

use sumout_ir::{DimId, Graph, Sizes};
use sumout_model::record::{Site, SiteKind};
use sumout_plan::text::{extents, table};

/// A model's sites at one draw. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SiteTable {
    /// The sites, in the model's order.
    pub sites: Vec<SiteReport>,
}

/// One row of a [`SiteTable`].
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

impl SiteTable {
    /// `numbers` has each site's first value and log density.
    pub(crate) fn new(graph: &Graph, sizes: &Sizes, sites: &[Site], numbers: &[f64]) -> Self {
        let named = |dims: &[DimId]| crate::array::named_sizes(graph, dims, sizes);
        let row = |(site, numbers): (&Site, &[f64])| SiteReport {
            name: site.name.to_string(),
            distribution: site.short_family(),
            is_observed: site.kind == SiteKind::Observed,
            plates: named(&site.plates),
            event: named(&site.event),
            first_value: numbers[0],
            log_density: numbers[1],
        };
        Self {
            sites: sites
                .iter()
                .zip(numbers.chunks(2))
                .filter(|(site, _)| !site.family.is_empty())
                .map(row)
                .collect(),
        }
    }
}

impl fmt::Display for SiteTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |site: &SiteReport| {
            let name =
                format!("{}{}", site.name, if site.is_observed { " (observed)" } else { "" });
            vec![
                name,
                site.distribution.clone(),
                extents(&site.plates),
                extents(&site.event),
                format!("{:.4}", site.first_value),
                format!("{:.4}", site.log_density),
            ]
        };
        table(
            f,
            &["site", "distribution", "plates", "event", ">first value", ">log density"],
            self.sites.iter().map(cells),
        )
    }
}

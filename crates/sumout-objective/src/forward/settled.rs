//! Decides, element by element, what is settled and what is drawn given its parents.
//!
//! ```text
//! model     level[t] ~ Normal(level[t - 1], 1),  y[t] ~ Normal(level[t], 1)
//! y         3      NaN    4      NaN    NaN
//! settled   yes    yes    yes    no     no       for level: some observation depends on these
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, Graph, NodeId};
use sumout_model::record::{Site, SiteKind};

use super::model::ForwardModel;
use super::observed::sources;
use super::site::ForwardSite;
use crate::informed::{Informed, Weights};

/// What the fitted values have learnt from.
#[derive(Clone, Copy)]
pub enum Knowledge<'a> {
    /// The data at hand, and no others.
    TheseData,
    /// Other data too, so an element may be known though nothing at hand depends on it. That does
    /// not hold for the sites that the function picks.
    OtherData(&'a dyn Fn(&Site) -> bool),
    /// They are kept draws, which are NaN where they say nothing.
    Draws,
}

impl ForwardModel {
    fn plain_sites(&self) -> Vec<&Site> {
        self.sites.iter().map(|own| &own.site).collect()
    }

    /// Settles each latent that has a fitted value, where the fit knows that.
    pub fn know(&mut self, graph: &mut Graph, knowledge: Knowledge) {
        // With nothing to observe, a guide is fitted to the prior, and stands for that.
        if !self.sites.iter().any(ForwardSite::is_evidence) {
            return;
        }
        let informed = Informed::new(graph, &self.plain_sites(), Weights::Count, &[]);
        for own in &mut self.sites {
            let (Some(fitted), Some(_)) = (own.fitted, own.site.draw) else { continue };
            let by_data = informed.of(graph, &own.site);
            own.settled = match knowledge {
                Knowledge::Draws if own.site.masks.is_empty() => continue,
                Knowledge::Draws => graph.is_number(fitted),
                Knowledge::OtherData(is_local) if !is_local(&own.site) => {
                    let unmasked = graph.all_of(&own.shown);
                    graph.binary(Binary::Or, by_data, unmasked)
                }
                Knowledge::TheseData | Knowledge::OtherData(_) => by_data,
            };
        }
    }

    /// Finds what the evidence depends on, and settles each observed site where its data hold.
    pub fn settle(&mut self, graph: &mut Graph) {
        // A latent that is known is evidence for its parents.
        let is_known = |own: &&ForwardSite| own.fitted.is_some() && !own.lacks_inputs;
        let known: Vec<(&Site, NodeId)> =
            self.sites.iter().filter(is_known).map(|own| (&own.site, own.settled)).collect();
        let informed = Informed::new(graph, &self.plain_sites(), Weights::Ignore, &known);
        for own in &mut self.sites {
            if own.is_latent() {
                own.informed = informed.of(graph, &own.site);
            } else if own.site.kind == SiteKind::Observed {
                let holds = where_data_hold(graph, &informed, own);
                own.settled = graph.any_of(&[&[holds], own.was_settled.as_slice()].concat());
            }
        }
        // A missing index that the evidence reads as 0 is 0 for a query too.
        let mut gaps = FxHashMap::default();
        for (&input, &missing) in &self.gaps {
            let is_read = informed.reads(graph, input);
            let is_unread = graph.not(is_read);
            gaps.insert(input, graph.binary(Binary::And, missing, is_unread));
        }
        self.unread_gaps = gaps;
    }
}

/// Where an observed site is given, or has a number that other evidence reads: the first value of an
/// autoregression is often masked, and still there.
fn where_data_hold(graph: &mut Graph, informed: &Informed, own: &ForwardSite) -> NodeId {
    let site = &own.site;
    let is_given = graph.all_of(&own.given);
    let source = sources(graph, site).pop();
    let Some(source) = source.filter(|_| !own.lacks_inputs && informed.has_fixed_masks(site))
    else {
        return is_given;
    };
    let is_read = informed.reads(graph, source);
    let is_read = graph.anywhere_but(is_read, &site.order());
    let is_number = graph.is_number(site.value);
    let is_needed = graph.binary(Binary::And, is_read, is_number);
    graph.binary(Binary::Or, is_given, is_needed)
}

//! What to try when a guide is not close enough.

use rustc_hash::FxHashSet;
use sumout_ir::NodeId;
use sumout_model::record::{Family, Site, SiteKind};

use crate::fit::converging::{Layout, covered_sites};
use crate::fit::state::Fit;

/// A full covariance is advised up to this many numbers.
const MOST_FOR_A_COVARIANCE: usize = 1000;

impl Fit {
    /// A normal latent whose scale is another latent's. Where data are few, the two make a funnel.
    fn centred_site(&self) -> Option<&Site> {
        let sites: &[Site] = &self.objective.neutral.sites;
        let latents = || sites.iter().filter(|site| site.kind == SiteKind::Latent);
        let values: FxHashSet<NodeId> = latents().map(|site| site.value).collect();
        let graph = self.runtime.graph();
        let scales: Vec<NodeId> = latents().filter_map(|site| Some(site.normal?.scale)).collect();
        let is_latent = graph.downstream(&graph.cone(&scales), |node| values.contains(&node));
        latents().find(|site| site.normal.is_some_and(|form| is_latent[&form.scale]))
    }

    /// The next things to try, the cheapest first.
    pub(super) fn advice(&self) -> String {
        let covered = covered_sites(self.runtime.record());
        let count = Layout::new(&self.runtime, covered.iter().map(|own| own.site.location)).count();
        let has = |family: Family| covered.iter().any(|own| own.family == family);
        let guide: Option<&str> = if covered.is_empty() {
            Some("a more flexible guide")
        } else if count > MOST_FOR_A_COVARIANCE {
            (!has(Family::LowRank)).then_some("`AutoLowRank`")
        } else if has(Family::Flow) {
            None
        } else if has(Family::Full) {
            Some("`AutoFlow`")
        } else {
            Some("`AutoMultivariateNormal`")
        };
        let mut tries: Vec<String> = Vec::new();
        let non_centred = |site: &Site| format!("`sample_non_centered` for `{}`", site.name);
        tries.extend(self.centred_site().map(non_centred));
        tries.extend(guide.map(String::from));
        tries.push("NUTS".into());
        format!("try {}", tries.join(", or "))
    }
}

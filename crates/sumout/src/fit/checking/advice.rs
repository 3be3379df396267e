//! What to try when a guide is not close enough.

use sumout_model::record::{Family, Site, quoted};
use sumout_objective::could_be_summed_out;

use crate::fit::converging::{Layout, covered_sites};
use crate::fit::state::Fit;

/// A full covariance is advised up to this many numbers.
const MOST_FOR_A_COVARIANCE: usize = 1000;

impl Fit {
    /// A note of the normal latents that the model could integrate out, if there are any.
    pub(super) fn suggest_summing_out(&self) -> Option<String> {
        let names =
            could_be_summed_out(&self.objective, self.runtime.record(), self.runtime.sizes());
        (!names.is_empty()).then(|| {
            let names: String = quoted(names.iter().map(|name| &**name));
            format!(
                "With `.summed_out()`, the model would integrate {names} exactly, with no guide."
            )
        })
    }

    /// The next things to try, the cheapest first. If the guide is known to `lack_ties`, a funnel
    /// is not the cause.
    pub(super) fn advice(&self, lack_ties: bool) -> String {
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
        tries.extend(self.centred_site().filter(|_| !lack_ties).map(non_centred));
        tries.extend(guide.map(String::from));
        tries.push("NUTS".into());
        format!("try {}", tries.join(", or "))
    }
}

//! The picture of a predictive check.

use std::path::Path;

use sumout_ir::NodeId;
use sumout_model::record::{Site, SiteKind};
use sumout_model::{ErrorKind, Result, unknown_name};
use sumout_objective::forward::{ForwardSite, Output};

use super::exporting::with_gaps;
use super::question::Question;
use super::state::Posterior;
use crate::array::Array;
use crate::pictures::{COUNTED, predictive_panel, write};

impl Posterior<'_> {
    /// Writes an SVG of the distribution of what `site` observes, among those of data sets that the
    /// model [draws](Posterior::predictive). A model that fits makes data sets like the real one. It
    /// needs the feature `plots`.
    ///
    /// Masked elements are left out of both. A few whole numbers are shown by their shares of the
    /// rows, and anything else by its density.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let rows = m.plate("rows", ..);
    ///     rows.observe("y", Poisson::new(m.sample("rate", HalfNormal::new(5.0))), m.input("y", rows));
    /// }
    ///
    /// let mut fit = Svi::new(model, AutoNormal::new()).fit(&Data::new().with("y", [0, 3, 1, 1, 4]))?;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("check.svg");
    /// fit.posterior().plot_predictive_check("y", &path)?;
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn plot_predictive_check(&mut self, site: &str, path: impl AsRef<Path>) -> Result<()> {
        let data: Array = self.observed(site)?;
        let all_draws: usize = self.source.count;
        self.set_draws(all_draws.min(COUNTED));
        let draws: Result<Array> = self.predictive(site);
        self.set_draws(all_draws);
        write(path.as_ref(), &[predictive_panel(site, &data, &draws?)], 1, 480)
    }

    /// What the site `name` observes, with NaN where it is masked. It is what its draws stand for.
    fn observed(&mut self, name: &str) -> Result<Array> {
        let mut question: Question = self.question()?;
        let model = question.model.clone();
        let observed = model.sites.iter().filter(|own| own.site.kind == SiteKind::Observed);
        let Some(ForwardSite { site, shown, .. }) =
            observed.clone().find(|own| *own.site.name == *name)
        else {
            return unknown_name(name, "observed site", observed.map(|own| &*own.site.name)).fail();
        };
        check_not_censored(site)?;
        let is_shown: NodeId = question.graph.all_of(shown);
        let node: NodeId = with_gaps(&mut question.graph, site.value, is_shown);
        let output: Output = question.shown_part(node, &site.order());
        let data: Array = self.average(question, &output)?;
        if !data.iter().any(|number| number.is_finite()) {
            let message: &str = "it observes nothing in these data; give its observations";
            return site.error(ErrorKind::MissingInput, message).fail();
        }
        Ok(data)
    }
}

fn check_not_censored(site: &Site) -> Result<()> {
    if !site.short_family().contains("Censored<") {
        return Ok(());
    }
    let message: &str = "its draws are true values and some of its data only bounds, so the two would \
                         differ though the model were right; draw its survival curve with `plot_bands`";
    site.error(ErrorKind::InvalidValue, message).fail()
}

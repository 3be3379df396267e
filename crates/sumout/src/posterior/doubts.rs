//! Warnings for the answers that running the model forwards cannot make exact.

use sumout_ir::{NodeId, Op};
use sumout_model::record::SiteKind;
use sumout_model::{ErrorKind, Result, WarningKind, new_error, new_warning, note_warning};
use sumout_objective::forward::{Changes, ForwardSite, data_statistics};

use super::preparing::row_dims;
use super::question::{Question, inputs_of};
use super::state::{Held, Posterior};

impl Posterior<'_> {
    pub(super) fn warn(&mut self, kind: WarningKind, site: &str, message: &str) {
        note_warning(&mut self.warnings, new_warning(kind, site, message));
    }

    /// The streamed plate, if its rows are the batch that the fit happens to hold.
    fn plate_of_one_batch(&self) -> Option<String> {
        let is_fits_own: bool = matches!(self.runtime, Held::Borrowed(_));
        let rows = self.runtime.record().streamed.filter(|_| is_fits_own)?;
        Some(self.runtime.graph().dim_name(rows).into())
    }

    /// Refuses a `total` over such rows, which would pass for that of all.
    pub(super) fn refuse_one_batch(&self, total: &str) -> Result<()> {
        let Some(plate) = self.plate_of_one_batch() else { return Ok(()) };
        let message: String = format!(
            "its rows are a stream, of which the fit holds one batch; for {total}, ask \
             `posterior_on` about rows in memory, or about each batch with `Fit::write_rows`"
        );
        new_error(ErrorKind::InvalidInput, message).site(&plate).fail()
    }

    pub(super) fn warn_of_one_batch(&mut self) {
        let Some(plate) = self.plate_of_one_batch() else { return };
        let message = "its rows are a stream, so this covers only the batch that the fit holds; \
                       for all of them, use `Fit::write_rows`";
        self.warn(WarningKind::Ignored, &plate, message);
    }

    /// Says so if a prediction has nothing new of the observed site `name`.
    pub(super) fn doubt_novelty(&mut self, name: &str) {
        if self.as_fitted.iter().any(|own| **own == *name) {
            let message = "the new data have no rows of it, so this is about the fitted ones; give \
                           the inputs of its new rows";
            self.warn(WarningKind::Ambiguous, name, message);
        }
    }

    /// Says what `roots`, which are draws from the prior, leave out or take from the data.
    pub(super) fn doubt_prior(&mut self, question: &Question, roots: &[NodeId]) -> Result<()> {
        let Question { graph, model, .. } = question;
        let read = inputs_of(graph, roots);
        let feeds = self.parent.iter().flat_map(|parent| &parent.feeds);
        if feeds.filter(|feed| feed.varies).any(|feed| read.contains(&feed.input)) {
            let message = "the model sums a latent over a dimension that these data extend, so \
                           they have no prior of their own; use `simulate`";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        for own in model.sites.iter().filter(|own| own.is_evidence()) {
            let site = &own.site;
            let cone = graph.cone(&[site.value]);
            let is_own_input = |node: &NodeId| match graph[*node].op {
                Op::Input(input) => read.contains(&input) && graph.input(input).name == site.name,
                _ => false,
            };
            if own.weighs_latents(graph) {
                let message = "it weighs the latents, and draws from the prior leave it out; to \
                               include it, fit the model without its observations";
                self.warn(WarningKind::Ignored, &site.name, message);
            } else if site.kind == SiteKind::Observed && cone.iter().any(is_own_input) {
                let message = "the model reads these observations other than through the site's \
                               value, a scan or a lag, so draws from the prior still depend on \
                               them";
                self.warn(WarningKind::Ambiguous, &site.name, message);
            }
        }
        Ok(())
    }

    /// Kept draws come without the data that they were fitted to. Says what is lost by that, if the
    /// data at hand lack observations and so must be others.
    pub(super) fn warn_of_fitted_data(&mut self) {
        let Some(Question { graph, model, .. }) = &self.prepared else { return };
        if !model.sites.iter().any(|own| own.is_evidence() && own.lacks_inputs) {
            return;
        }
        let renewed = row_dims(model, self.runtime.record(), graph);
        let changes = Changes { renewed, ..Changes::default() };
        let is_summed_out =
            |own: &&ForwardSite| own.is_summed_out() || own.site.kind == SiteKind::Integrated;
        let summed_out = model.sites.iter().filter(is_summed_out);
        let shared = summed_out.filter(|own| !changes.renews(graph, &own.site.plates));
        let mut names: Vec<String> = shared.map(|own| own.site.name.to_string()).collect();
        let summed_up = inputs_of(graph, &data_statistics(model, graph, &changes));
        names.extend(summed_up.into_iter().map(|input| graph.input(input).name.to_string()));
        for name in names {
            let message = "what the model makes of it depends on the fitted data, which kept draws \
                           do not hold; take their `posterior` on those data, and then `predict`";
            self.warn(WarningKind::Ignored, &name, message);
        }
    }
}

//! Warnings for new data that do less, or more, than they seem to.

use std::sync::Arc;

use sumout_model::bind::Binding;
use sumout_model::record::SiteKind;
use sumout_model::{Outline, Result, Warning, WarningKind, new_warning};
use sumout_objective::forward::Changes;

use super::inputs::Joiner;
use super::request::Request;

impl Request<'_> {
    /// One for each latent that the new data have numbers for.
    pub fn doubt_latents(&self) -> Vec<Warning> {
        let structure = self.structure;
        let is_latent = |name: &str| {
            structure.model.position(name).is_some_and(|at| structure.model.sites[at].is_latent())
        };
        let is_input =
            |name: &str| structure.inputs().any(|own| *structure.graph.input(own.id).name == *name);
        let names = Outline::of(self.data).names().into_iter();
        let message = "it is a latent, so the new data's numbers for it are not used; to fix it, \
                       `intervene`";
        let ignored = names.filter(|name| is_latent(name) && !is_input(name));
        ignored.map(|name| new_warning(WarningKind::Ignored, name, message)).collect()
    }

    /// One for each input of `binding` that gives the fitted steps of a series other numbers.
    pub fn doubt_the_past(&self, joiner: &Joiner, binding: &Binding) -> Result<Vec<Warning>> {
        let mut doubts = Vec::new();
        for (id, given) in &binding.inputs {
            let input = self.structure.inputs().find(|own| own.id == *id).expect("it is an input");
            if joiner.overwrites(input, given)? {
                let name = &self.structure.graph.input(*id).name;
                let message = format!(
                    "its new numbers hold for the fitted steps too, which the new ones follow \
                     from; to change it from now on, declare it along `{}`",
                    self.name(self.named)
                );
                doubts.push(new_warning(WarningKind::Ambiguous, name, message));
            }
        }
        Ok(doubts)
    }

    /// The observed sites that have no new elements.
    pub fn as_fitted(&self, changes: &Changes) -> Vec<Arc<str>> {
        let sites = self.structure.model.sites.iter().map(|own| &own.site);
        let observed = sites.filter(|site| site.kind == SiteKind::Observed);
        let is_new = |order: &[_]| {
            changes.alters(self.structure.graph, order) || order.contains(&self.named)
        };
        observed.filter(|site| !is_new(&site.order())).map(|site| site.name.clone()).collect()
    }
}

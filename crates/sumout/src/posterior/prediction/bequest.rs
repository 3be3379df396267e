//! What the model of a prediction takes from the fit: draws, parameters, statistics and sizes.

use rustc_hash::FxHashMap;
use sumout_ir::{Binary, DimId, Extent, NodeId, Rewrite, Role, Ty};
use sumout_model::record::{Range, SiteKind};
use sumout_model::{Result, WarningKind, new_warning};
use sumout_objective::forward::{EndTest, ForwardSite, end_tests, messages};

use super::axes::Axis;
use super::inputs::{Absent, Lengths};
use crate::posterior::feed::Constant;
use crate::posterior::inheritance::Inheritance;
use crate::posterior::question::{Basis, Question, inputs_of};
use crate::posterior::state::Posterior;
use crate::posterior::view::View;
use crate::store::collected;

impl Posterior<'_> {
    /// Gives `heir` all that the fit knows. Returns where its parameters are absent.
    pub(super) fn bequeath(
        &self,
        heir: &mut Inheritance,
        named: DimId,
        is_appended: bool,
        lengths: Option<&Lengths>,
    ) -> Result<FxHashMap<NodeId, NodeId>> {
        let lacking = self.pass_on_inputs(heir);
        let Question { model, evidence, graph, .. } = &mut heir.fitted;
        let messages = messages(model, evidence, graph, &heir.changes, |_| false)?;
        heir.model.drop_guide();
        heir.show_all_but_padding();
        heir.take_latents();
        heir.take_masked_numbers();
        heir.receive(messages);
        heir.discount_fitted_numbers(named, is_appended)?;
        heir.continue_vectors(named, self.runtime.sizes()[named])?;

        let mut rewrite = Rewrite::default();
        heir.hold_data_statistics(&mut rewrite);
        heir.hold_latent_statistics(&mut rewrite)?;
        let growing = heir.changes.extended.union(&[named]);
        let sizes = heir.hold_sizes(&mut rewrite, &growing, self.runtime.sizes());
        let lengthened = lengths.map_or(Vec::new(), |own| heir.lengthen(&mut rewrite, own));
        // The library's checks and the deterministic values see the true sizes and lengths.
        heir.model.rewrite(&mut heir.graph, rewrite, |rewrite| {
            sizes.into_iter().for_each(|size| rewrite.replace(size, size));
            lengthened.into_iter().for_each(|(old, new)| rewrite.replace(old, new));
        });
        Ok(lacking)
    }

    /// Feeds `heir` each input of the model that is not data: a parameter, or something that this
    /// posterior has inherited itself. Returns where a parameter is absent.
    fn pass_on_inputs(&self, heir: &mut Inheritance) -> FxHashMap<NodeId, NodeId> {
        let record = self.runtime.record();
        let mut roots = heir.model.roots();
        roots.extend(heir.fitted.absent.values());
        let mut lacking = FxHashMap::default();
        for input in inputs_of(&heir.graph, &roots) {
            let is_data = record.inputs.iter().any(|own| own.id == input);
            if is_data || heir.constants.iter().any(|own| own.input == input) {
                continue;
            }
            let node = heir.graph.input(input).node;
            let mut feeds = self.parent.iter().flat_map(|parent| &parent.feeds);
            let blank = if heir.graph[node].ty == Ty::Float { f64::NAN } else { 0.0 };
            let filler = feeds.find(|feed| feed.input == input).map_or(blank, |feed| feed.filler);
            heir.feed(input, node, filler);
            if record.parameters.iter().any(|own| own.id == input)
                && heir.changes.alters(&heir.graph, &heir.graph[node].dims)
            {
                let is_known = heir.graph.is_number(node);
                lacking.insert(node, heir.graph.not(is_known));
            }
        }
        lacking
    }
}

impl Inheritance {
    /// A mask for missing observations says nothing about new rows, so only lengths hide anything.
    fn show_all_but_padding(&mut self) {
        let times: Vec<DimId> = self.graph.dim_ids().collect();
        let masks =
            times.into_iter().flat_map(|time| self.model.length_masks(&mut self.graph, time));
        let masks: Vec<NodeId> = masks.collect();
        for own in &mut self.model.sites {
            own.shown.retain(|mask| masks.contains(mask));
        }
    }

    /// Gives each latent its fitted draws, where the fit knows it.
    fn take_latents(&mut self) {
        let fitted = self.fitted.model.clone();
        for (at, own) in fitted.sites.iter().enumerate().filter(|(_, own)| own.fitted.is_some()) {
            if !self.changes.renews(&self.graph, &own.site.order()) {
                self.take_latent(at, own);
                continue;
            }
            // In new rows, a site is summed out if it can be, and is otherwise not known.
            let is_summed = matches!(own.site.kind, SiteKind::Finite(_) | SiteKind::Integrated);
            self.model.sites[at].fitted = (!is_summed).then(|| self.graph.constant(f64::NAN));
            self.model.sites[at].settled = self.graph.truth(is_summed);
        }
    }

    /// Feeds site number `at` the draws of `fitted`, which are NaN where the fit does not know it.
    pub(in crate::posterior) fn take_latent(&mut self, at: usize, fitted: &ForwardSite) {
        let site = &fitted.site;
        let order = site.order();
        let known = self.fitted.evidence.known_value(&mut self.fitted.graph, fitted);
        let graph = &mut self.graph;
        let (input, number) = graph.add_input(&site.name, &order, Ty::Float, Role::Parameter);
        let is_whole = graph.always(fitted.settled) && !self.changes.alters(graph, &order);
        let own = &mut self.model.sites[at];
        own.settled = if is_whole { fitted.settled } else { graph.is_number(number) };
        own.fitted = Some(match site.kind {
            SiteKind::Finite(Range::Dim(range)) => graph.to_index(number, range),
            SiteKind::Finite(Range::Binary) => graph.to_binary_index(number),
            _ => number,
        });
        self.feed(input, known, f64::NAN);
    }

    /// Has each observed site above the new rows keep the masked numbers that fitted rows read.
    fn take_masked_numbers(&mut self) {
        let fitted = self.fitted.model.clone();
        for (at, own) in fitted.sites.iter().enumerate() {
            let order = own.site.order();
            let is_given = self.fitted.graph.all_of(&own.given);
            if own.site.kind != SiteKind::Observed
                || own.settled == is_given
                || self.changes.renewed.is_empty()
                || self.changes.renews(&self.graph, &order)
            {
                continue;
            }
            let flags = self.fitted.graph.to_float(own.settled);
            let flags = self.take(&own.site.name, flags, &order, 0.0);
            let was_settled = self.graph.with_number(Binary::Equal, flags, 1.0);
            self.model.sites[at].was_settled = Some(was_settled);
        }
    }

    /// Has the density of each observed vector along `named` be that of its new numbers, given the
    /// fitted ones. That needs them to follow those, and the vector to read no discrete sum.
    fn discount_fitted_numbers(&mut self, named: DimId, is_appended: bool) -> Result<()> {
        for at in 0..self.model.sites.len() {
            let site = self.model.sites[at].site.clone();
            if site.kind != SiteKind::Observed
                || site.event.iter().all(|&dim| self.graph.root(dim) != named)
                || self.changes.renews(&self.graph, &site.order())
            {
                continue;
            }
            let read: Vec<NodeId> = self.graph.cone(&[site.log_density]);
            let mut summed_out = self.model.sites.iter().filter(|own| own.is_summed_out());
            if !is_appended || summed_out.any(|own| read.binary_search(&own.site.value).is_ok()) {
                self.unscored.push(site.name);
                continue;
            }
            let of_fitted = self.fitted.node_at_a_draw(Basis::Posterior, site.log_density)?;
            let of_fitted = self.take(&site.name, of_fitted, &site.plates, 0.0);
            self.model.sites[at].site.log_density = self.graph.sub(site.log_density, of_fitted);
        }
        Ok(())
    }

    /// Has each vector that grows draw its new numbers given its fitted ones. If it is observed,
    /// those are the first `known` along `named`.
    fn continue_vectors(&mut self, named: DimId, known: usize) -> Result<()> {
        for at in 0..self.model.sites.len() {
            let ForwardSite { site, fitted, .. } = self.model.sites[at].clone();
            let Some(conditional) = site.conditional else { continue };
            if !self.changes.alters(&self.graph, &site.joint)
                || self.changes.renews(&self.graph, &site.order())
            {
                continue;
            }
            let given = match fitted {
                Some(fitted) => {
                    // Its prior is no longer that of its new numbers, so they are not integrated.
                    self.model.sites[at].site.kind = SiteKind::Latent;
                    fitted
                }
                None => {
                    let position = self.graph.iota(named);
                    let position = self.graph.to_float(position);
                    let is_fitted = self.graph.with_number(Binary::Less, position, known as f64);
                    self.graph.select_or(is_fitted, site.value, f64::NAN)
                }
            };
            let mut rewrite = Rewrite::default();
            rewrite.replace(conditional.given, given);
            self.model.sites[at].site.draw = Some(rewrite.apply(&mut self.graph, conditional.draw));
        }
        Ok(())
    }

    /// Has `rewrite` give each row the new steps. Returns each old length with the new one.
    fn lengthen(&mut self, rewrite: &mut Rewrite, lengths: &Lengths) -> Vec<(NodeId, NodeId)> {
        let steps = lengths.steps;
        let each = lengths.each.clone();
        let length_of = move |row: usize| (each[row] + steps) as f64;
        let longer = self.constant("(lengths)", &lengths.rows, Ty::Float, length_of);
        let fitted: Vec<NodeId> = self.model.lengths(&self.graph, lengths.time);
        let mut lengthen = Rewrite::default();
        fitted.iter().for_each(|&old| lengthen.replace(old, longer));

        let mut roots: Vec<NodeId> = self.model.roots();
        roots.extend(self.model.length_masks(&mut self.graph, lengths.time));
        let densities: Vec<NodeId> =
            self.model.sites.iter().map(|own| own.site.log_density).collect();
        let read_by_sites: Vec<NodeId> = self.graph.cone(&densities);
        let tests = end_tests(&self.graph, &self.graph.cone(&roots), lengths.time, &fitted);
        for EndTest { node, finds_padding } in tests {
            if finds_padding {
                rewrite.replace(node, lengthen.apply(&mut self.graph, node));
            } else if read_by_sites.binary_search(&node).is_ok() {
                let message: &str = "the model compares its positions with the rows' lengths, and \
                    not just to find the padding. There each row keeps its fitted length; if the \
                    new steps should count, write the condition as `positions.lt(lengths)`";
                let time: &str = self.graph.dim_name(lengths.time);
                self.warnings.push(new_warning(WarningKind::Ambiguous, time, message));
            }
        }
        fitted.into_iter().map(|old| (old, longer)).collect()
    }

    /// For each input with `absent` elements, the node that flags them.
    pub(super) fn flag_absent(&mut self, absent: Vec<Absent>) -> FxHashMap<NodeId, NodeId> {
        let mut all = FxHashMap::default();
        for Absent { input, flags, holder } in absent {
            let declared = self.graph.input(input).clone();
            let new = || self.graph.add_input("(absent)", &declared.order, Ty::Bool, Role::Data).0;
            let holder = holder.unwrap_or_else(new);
            let element = Box::new(move |at: usize| flags[at].into());
            self.constants.push(Constant { input: holder, element });
            all.insert(declared.node, self.graph.input(holder).node);
        }
        all
    }

    /// The part of `dim` that the new data list, unless that is all of it.
    pub(super) fn view(
        &mut self,
        dim: DimId,
        axis: &Axis,
        lengths: Option<&Lengths>,
        has_past: bool,
    ) -> Result<Option<View>> {
        if axis.is_all_given() {
            return Ok(None);
        }
        let count = axis.given.len();
        let name = self.graph.dim_name(dim).to_owned();
        let part = self.graph.add_dim(&name, Extent::Fixed(count));
        let rows = lengths.map_or(Vec::new(), |own| own.rows.clone());
        let positions: Vec<usize> = match lengths {
            Some(own) => {
                collected((0..own.each.len() * count).map(|at| own.each[at / count] + at % count))?
            }
            None => collected(axis.given.iter())?,
        };
        let elements = collected(positions.iter().copied())?;
        let order = [&rows[..], &[part]].concat();
        let index = self.constant("(shown)", &order, Ty::Index, move |at| elements[at] as f64);
        Ok(Some(View { dim, part, rows, positions, index, has_past, labels: axis.labels.clone() }))
    }
}

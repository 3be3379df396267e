//! Prepares a posterior's model for its queries: finds what the fit knows and what the data settle.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId};
use sumout_model::record::{Record, Site, SiteKind};
use sumout_model::{ErrorKind, Result, WarningKind};
use sumout_objective::Objective;
use sumout_objective::forward::{
    Collapsed, Evidence, ForwardModel, ForwardSite, Knowledge, whole_plate,
};

use super::question::Question;
use super::runner::Point;
use super::state::{Learnt, Posterior};

/// The plates of observations that have no identity: nothing is fitted along them, and no index
/// points into them. Other data have other elements there.
pub fn row_dims(model: &ForwardModel, record: &Record, graph: &Graph) -> Dims {
    let is_range = |dim: DimId| {
        let is_batch =
            |id| record.subsamples.values().any(|own| own.indices == graph.input(id).node);
        let indices = record.inputs.iter().filter(|input| !is_batch(input.id));
        indices.filter_map(|input| record.groups_of(input)).any(|range| graph.root(range) == dim)
    };
    let is_integrated = |&dim: &DimId| {
        let mut marked = model.sites.iter().filter(|own| own.site.kind == SiteKind::Integrated);
        marked.any(|own| own.site.event.iter().any(|&own| graph.root(own) == dim))
    };
    let mut rows = Dims::default();
    for own in model.sites.iter().filter(|own| own.is_evidence()) {
        let plates = own.site.plates.iter().map(|&dim| graph.root(dim));
        let mut free: Vec<DimId> =
            plates.filter(|&dim| !record.is_fitted_along(dim) && !is_range(dim)).collect();
        // Beside rows that the data size, a plate of a fixed size is the same in all data.
        if free.iter().any(|&dim| graph.fixed_size(dim).is_none()) {
            free.retain(|&dim| graph.fixed_size(dim).is_none());
        }
        rows.absorb(&free[..].into());
        // The points of a process are rows too, though they are no plate.
        let event = own.site.event.iter().map(|&dim| graph.root(dim));
        let is_open = |&dim: &DimId| !record.is_fitted_along(dim) && !is_range(dim);
        rows.absorb(
            &event.filter(|_| free.is_empty()).filter(is_open).filter(is_integrated).collect(),
        );
    }
    rows
}

/// Says of each latent of `model` where the fit knows it.
pub fn know(
    model: &mut ForwardModel,
    graph: &mut Graph,
    record: &Record,
    objective: &Objective,
    learnt: Learnt,
) {
    let rows = row_dims(model, record, graph);
    let neutral = &objective.neutral;
    // What the guide gives for these follows from the data at hand, whatever it was fitted on.
    let is_local = |site: &Site| {
        site.plates.iter().any(|&dim| rows.has(dim))
            || neutral.partly_fitted.iter().any(|&at| neutral.sites[at].name == site.name)
    };
    let knowledge = match learnt {
        Learnt::TheseData => Knowledge::TheseData,
        Learnt::OtherData | Learnt::Parent => Knowledge::OtherData(&is_local),
        Learnt::Draws => Knowledge::Draws,
    };
    model.know(graph, knowledge);
}

impl Posterior<'_> {
    /// A query with no nodes of its own yet.
    pub(super) fn question(&mut self) -> Result<Question> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        if self.prepared.is_none() {
            let record = self.runtime.record();
            let has_minibatch =
                record.graph.dim_ids().any(|dim| whole_plate(record, dim).is_some());
            let mut graph = record.graph.clone();
            let mut model = ForwardModel::new(&self.objective, record, &mut graph, &self.chosen);
            model.do_without(&mut graph, |input| self.runtime.lacks(input));
            know(&mut model, &mut graph, record, &self.objective, self.learnt);
            self.prepare(graph, model)?;
            if self.learnt == Learnt::Draws {
                self.warn_of_fitted_data();
            }
            // A fit checks the rows of a minibatch only as it comes to them.
            if has_minibatch {
                self.check_data().inspect_err(|_| self.prepared = None)?;
            }
        }
        Ok(self.prepared.clone().expect("it has been prepared"))
    }

    /// Makes `model`, whose latents are settled where they are known, that of the queries.
    pub(super) fn prepare(&mut self, mut graph: Graph, mut model: ForwardModel) -> Result<()> {
        model.settle(&mut graph);
        self.simplify(&mut graph, &mut model)?;
        self.check_dropped(&mut graph, &model)?;
        let collapsed: Option<Collapsed> = Collapsed::new(&model, &mut graph)?;
        if let Some(collapsed) = &collapsed {
            model = collapsed.drawn(&mut graph)?;
            model.settle(&mut graph);
            self.simplify(&mut graph, &mut model)?;
        }
        let collapsed = collapsed.map(Arc::new);
        let before = graph.clone();
        let mut evidence = Evidence::new(&model, &mut graph);
        let mut unsummable = None;
        if evidence.is_err() && model.sites.iter().any(|own| own.is_guessed) {
            graph = before;
            let held = model.with_parents_of_guesses_drawn(&mut graph, model.clone())?;
            unsummable = Some(std::mem::replace(&mut model, held).into());
            evidence = Evidence::new(&model, &mut graph);
        }
        self.prepared =
            Some(Question { unsummable, collapsed, ..Question::new(graph, model, evidence?) });
        Ok(())
    }

    /// Looks at the data once, so that a site whose elements are all settled costs no draws. Also
    /// finds the latents that observations depend on where the fit does not know them.
    fn simplify(&mut self, graph: &mut Graph, model: &mut ForwardModel) -> Result<()> {
        let mut roots: Vec<NodeId> = Vec::new();
        for own in &model.sites {
            let unsettled = graph.not(own.settled);
            let guessed = graph.binary(Binary::And, unsettled, own.informed);
            let guessed = if own.fitted.is_some() { guessed } else { graph.truth(false) };
            roots.extend([unsettled, guessed].map(|flags| graph.anywhere_but(flags, &[])));
        }
        let found = self.look_at_data(graph, roots)?;
        let always = graph.truth(true);
        for (own, found) in model.sites.iter_mut().zip(found.chunks(2)) {
            if !found[0] {
                own.settled = always;
            }
            own.is_guessed = found[1];
            if own.is_guessed && !own.is_integrated() && self.has_new_observations {
                let message = "the data depend on elements of it that were not fitted. Those are \
                               drawn from the model, and learn nothing from these data; to change \
                               that, fit again with them";
                self.warn(WarningKind::Ignored, &own.site.name, message);
            }
        }
        Ok(())
    }

    /// Refuses a prediction whose new observations would bear on a summed-out site, but for an
    /// input that is left out. On other data, which need only what a question uses, that is a
    /// warning.
    fn check_dropped(&mut self, graph: &mut Graph, model: &ForwardModel) -> Result<()> {
        let summed_out = model.sites.iter().filter(|own| own.is_summed_out());
        let summed_out: FxHashSet<NodeId> = summed_out.map(|own| own.site.value).collect();
        let bears_on_a_sum = |own: &&ForwardSite| {
            graph.as_constant(own.is_dropped) != Some(0.0)
                && graph.cone(&[own.site.log_density]).iter().any(|node| summed_out.contains(node))
        };
        let suspects: Vec<&ForwardSite> = model.sites.iter().filter(bears_on_a_sum).collect();
        let roots = suspects.iter().map(|own| graph.anywhere_but(own.is_dropped, &[])).collect();
        let found = self.look_at_data(graph, roots)?;
        for (own, _) in suspects.into_iter().zip(found).filter(|&(_, is_dropped)| is_dropped) {
            let message = "the data have its observations, but lack an input, a mask or another \
                           observation that it reads, so they say nothing of the summed-out sites; \
                           give that too, or leave them out";
            if self.is_prediction() {
                return own.site.error(ErrorKind::MissingInput, message).fail();
            }
            self.warn(WarningKind::Ignored, &own.site.name, message);
        }
        Ok(())
    }

    /// Whether each of `conditions`, which have no dimensions, holds. One that depends on a latent
    /// differs from draw to draw, and is taken to.
    fn look_at_data(
        &mut self,
        graph: &mut Graph,
        mut conditions: Vec<NodeId>,
    ) -> Result<Vec<bool>> {
        let always = graph.truth(true);
        let cone = graph.cone(&conditions);
        let of_latents = graph.downstream(&cone, |node| graph.is_placeholder(node));
        for condition in conditions.iter_mut().filter(|condition| of_latents[condition]) {
            *condition = always;
        }
        let mut found: Vec<f64> =
            conditions.iter().map_while(|&own| graph.as_constant(own)).collect();
        if found.len() < conditions.len() {
            let bare = ForwardModel::default();
            let evidence = Evidence::new(&bare, graph)?;
            let question = Question::new(graph.clone(), bare, evidence);
            found = self.scalars(question, conditions, Point::Draw(0))?;
        }
        Ok(found.into_iter().map(|number| number != 0.0).collect())
    }
}

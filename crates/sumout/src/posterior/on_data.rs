//! A fit's guide and parameters on other data.
//!
//! The fit itself is only borrowed for the call, so what its data have to say is worked out on a copy
//! of as much of them as that needs.

use std::sync::Arc;

use sumout_ir::{DimId, Dims, Graph, NodeId, Rewrite, Ty};
use sumout_model::record::Input;
use sumout_model::{Data, Result, knowing};
use sumout_objective::Objective;
use sumout_objective::forward::{
    Changes, ForwardModel, ForwardSite, Output, data_statistics, messages,
};
use sumout_runtime::Runtime;

use super::feed::{Constant, Places};
use super::inheritance::Inheritance;
use super::positions::Matches;
use super::preparing::{know, row_dims};
use super::question::inputs_of;
use super::state::{Held, Learnt, Posterior};
use crate::store::collected;

/// How the data of `new` differ from those of `fitted`, where `rows` have no identity of their own.
fn compare(fitted: &Runtime, new: &Runtime, rows: &Dims) -> (Changes, Places) {
    let graph = fitted.graph();
    let mut changes = Changes::default();
    let mut places = Places::default();
    for dim in graph.dim_ids().filter(|&dim| graph.root(dim) == dim) {
        let name = graph.dim_name(dim);
        let size = new.sizes()[dim];
        let own: Vec<Option<usize>> = match fitted.labels().get(name).zip(new.labels().get(name)) {
            Some((old, own)) if old == own => continue,
            Some((old, own)) => {
                let known: rustc_hash::FxHashMap<&String, usize> = old.iter().zip(0..).collect();
                own.iter().map(|label| known.get(label).copied()).collect()
            }
            None if !rows.has(dim) && size == fitted.sizes()[dim] => continue,
            None => Vec::new(),
        };
        if own.iter().any(Option::is_some) {
            changes.extended.absorb(&Dims::one(dim));
            places.0.insert(dim, Matches::Listed(own));
        } else {
            changes.renewed.absorb(&Dims::one(dim));
        }
    }
    (changes, places)
}

/// Whether `new` has just the observations of `own` that `fitted` has, so that to count both would be
/// to count them twice.
fn is_repeated(fitted: &Runtime, new: &Runtime, graph: &Graph, own: &ForwardSite) -> Result<bool> {
    let inputs = inputs_of(graph, &[own.site.value]);
    for input in
        inputs.into_iter().filter(|&input| graph.input(input).role == sumout_ir::Role::Data)
    {
        if new.lacks(input) || new.shape(input) != fitted.shape(input) {
            return Ok(false);
        }
        let mut theirs = new.try_read(input)?.into_iter();
        let mut is_same = true;
        fitted.visit(input, |own| {
            is_same &= theirs.next().is_some_and(|x| x.to_bits() == own.to_bits())
        });
        if !is_same {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Posterior<'_> {
    /// With the parameters of `fitted`, on other `data`.
    pub(crate) fn of_fit_on(
        fitted: &Runtime,
        objective: &Arc<Objective>,
        seed: u64,
        learnt: Learnt,
        data: &Data,
    ) -> Result<Self> {
        let record = fitted.record();
        let resources = fitted.resources().for_other_data();
        let data = knowing(data, fitted.labels());
        let mut runtime = Runtime::for_queries(record.clone(), resources, &data, fitted.sizes())?;
        runtime.copy_parameters_from(fitted)?;

        let mut this =
            Self::new(Held::Owned(Box::new(runtime)), objective, seed, Learnt::OtherData);
        this.keep_to_given_rows();
        let runtime = &*this.runtime;

        let mut graph = record.graph.clone();
        let mut as_fitted = ForwardModel::new(objective, record, &mut graph, &[]);
        let mut model = as_fitted.clone();
        if !this.chosen.is_empty() {
            model = ForwardModel::new(objective, record, &mut graph, &this.chosen);
        }
        let mut rows = row_dims(&as_fitted, record, &graph);
        rows.absorb(&this.chosen[..].into());
        let (changes, places) = compare(fitted, runtime, &rows);
        know(&mut as_fitted, &mut graph, record, objective, learnt);

        // What the fitted data have to say: where latents are known, statistics, and messages.
        let is_shared = |own: &ForwardSite| !changes.renews(&graph, &own.site.order());
        let shared: Vec<usize> =
            (0..model.sites.len()).filter(|&at| is_shared(&model.sites[at])).collect();
        let has_messages = shared.iter().any(|&at| model.sites[at].is_summed_out());
        let mut roots: Vec<NodeId> = shared.iter().map(|&at| as_fitted.sites[at].settled).collect();
        roots.extend(as_fitted.sites.iter().map(|own| own.settled));
        roots.extend(data_statistics(&model, &graph, &changes));
        let needed = inputs_of(&graph, &roots);
        let mut copy = fitted.replica(|input| has_messages || needed.contains(&input))?;
        if has_messages {
            copy.copy_parameters_from(fitted)?;
        }
        as_fitted.do_without(&mut graph, |input| copy.lacks(input));
        let mut parent = Self::new(Held::Owned(Box::new(copy)), objective, seed, learnt);
        parent.prepare(graph, as_fitted)?;

        let mut question = parent.question()?;
        model.do_without(&mut question.graph, |input| runtime.lacks(input));
        know(&mut model, &mut question.graph, record, objective, Learnt::OtherData);
        let mut heir = Inheritance::new(question, model, changes);
        let mut rewrite = Rewrite::default();
        heir.hold_data_statistics(&mut rewrite);
        heir.take_knowledge(&shared);
        parent.settle_feeds(&mut heir, &places, runtime)?;
        if has_messages {
            heir.take_messages(fitted, runtime)?;
        }
        heir.model.rewrite(&mut heir.graph, rewrite, |_| {});

        let parent = (!heir.feeds.is_empty()).then_some((parent, places));
        this.inherit(heir, parent)
    }

    /// Turns the feeds of `heir`, which the data alone settle, into constants at the sizes of `new`.
    fn settle_feeds(
        &mut self,
        heir: &mut Inheritance,
        places: &Places,
        new: &Runtime,
    ) -> Result<()> {
        let feeds = std::mem::take(&mut heir.feeds);
        if feeds.is_empty() {
            return Ok(());
        }
        let output = |feed: &super::feed::Feed| {
            let input = heir.graph.input(feed.input);
            Output { name: input.name.to_string(), node: feed.node, order: input.order.clone() }
        };
        let outputs: Vec<Output> = feeds.iter().map(output).collect();
        let arrays = self.averages(heir.fitted.clone(), &outputs)?;
        for ((feed, output), array) in feeds.iter().zip(&outputs).zip(arrays) {
            let place = places.of(&heir.graph, &output.order, self.runtime.sizes());
            let count =
                sumout_ir::Sizes::new(&heir.graph, |dim| new.sizes()[dim]).count(&output.order);
            let elements =
                collected((0..count).map(|at| place(at).map_or(feed.filler, |at| array[at])))?;
            heir.constants
                .push(Constant { input: feed.input, element: Box::new(move |at| elements[at]) });
        }
        Ok(())
    }
}

impl Inheritance {
    /// Settles each of the `shared` latents where the fitted data do.
    fn take_knowledge(&mut self, shared: &[usize]) {
        let fitted = self.fitted.model.clone();
        for &at in shared.iter().filter(|&&at| fitted.sites[at].fitted.is_some()) {
            let own = &fitted.sites[at];
            let order: Vec<DimId> = own.site.plates.clone();
            let is_same = self.graph.as_constant(own.settled).is_some()
                && !self.changes.alters(&self.graph, &order);
            if is_same {
                self.model.sites[at].settled = own.settled;
            } else if !self.changes.alters(&self.graph, &order) {
                let (input, known) =
                    self.graph.add_input("(known)", &order, Ty::Bool, sumout_ir::Role::Data);
                self.feed(input, own.settled, 0.0);
                self.model.sites[at].settled = known;
            }
        }
    }

    /// Adds what the fitted observations say about the summed-out sites that the new data share.
    fn take_messages(&mut self, fitted: &Runtime, new: &Runtime) -> Result<()> {
        // A fitted guide ties the rows of its plate to their positions, but the data are still new.
        let mut changes = self.changes.clone();
        for own in self.model.sites.iter().filter(|own| own.is_evidence()) {
            let has_identity = |&dim: &DimId| {
                let is_range = |input: &Input| input.range == Some(dim);
                new.labels().contains_key(self.graph.dim_name(dim))
                    || new.record().inputs.iter().any(is_range)
            };
            let outermost = own.site.plates.first().filter(|dim| !has_identity(dim));
            if !self.changes.renews(&self.graph, &own.site.plates) {
                changes
                    .renewed
                    .absorb(&outermost.map(|&dim| self.graph.root(dim)).into_iter().collect());
            }
        }
        let is_left_out =
            |at: usize| self.model.sites[at].is_evidence() && self.model.sites[at].lacks_inputs;
        let question = &mut self.fitted;
        let all = messages(
            &question.model,
            &question.evidence,
            &mut question.graph,
            &changes,
            is_left_out,
        )?;
        let mut fresh = Vec::new();
        for message in all {
            let mut is_new = false;
            for own in message
                .members
                .iter()
                .map(|&at| &self.model.sites[at])
                .filter(|own| own.is_evidence())
            {
                is_new |= own.lacks_inputs || !is_repeated(fitted, new, &self.graph, own)?;
            }
            fresh.extend(is_new.then_some(message));
        }
        self.receive(fresh)
    }
}

//! A fit's guide and parameters on other data.
//!
//! The fit itself is only borrowed for the call, so what its data have to say is worked out on a
//! copy of as much of them as that needs.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Graph, NodeId, Rewrite, Role, Sizes, Ty};
use sumout_model::{Data, Result, knowing};
use sumout_objective::Objective;
use sumout_objective::forward::{
    Changes, ForwardModel, ForwardSite, Message, Output, data_statistics, latent_statistics,
    messages,
};
use sumout_runtime::{Runtime, agreed};

use super::feed::{Constant, Feed, Places};
use super::inheritance::Inheritance;
use super::positions::Matches;
use super::preparing::{know, row_dims};
use super::question::{Question, inputs_of};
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
                let known: FxHashMap<&String, usize> = old.iter().zip(0..).collect();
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

/// Whether `new` has just the data of `own` that `fitted` has, so that to count both would be
/// to count them twice.
fn is_repeated(fitted: &Runtime, new: &Runtime, graph: &Graph, own: &ForwardSite) -> Result<bool> {
    let mut inputs = inputs_of(graph, &[own.site.value, own.site.log_density]);
    inputs.retain(|&input| new.record().inputs.iter().any(|own| own.id == input));
    for input in inputs {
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
        let data = agreed(record, &knowing(data, fitted.labels()), Some(fitted.sizes()))?;
        let mut runtime = Runtime::for_queries(record.clone(), resources, &data, fitted.sizes())?;
        runtime.copy_parameters_from(fitted)?;

        let runtime = Held::Owned(Box::new(runtime));
        let mut this = Self::new(runtime, objective, seed, Learnt::OtherData);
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
        let mut shared: Vec<usize> = (0..model.sites.len()).collect();
        shared.retain(|&at| is_shared(&model.sites[at]));
        let has_messages = shared.iter().any(|&at| model.sites[at].is_summed_out());
        let mut roots: Vec<NodeId> = as_fitted.sites.iter().map(|own| own.settled).collect();
        roots.extend(data_statistics(&model, &graph, &changes));
        let needed = inputs_of(&graph, &roots);
        let needs_draws = has_messages || !latent_statistics(&model, &graph, &changes).is_empty();
        let mut copy = fitted.replica(|input| needs_draws || needed.contains(&input))?;
        if needs_draws {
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
        heir.take_integrated(&shared);
        if has_messages {
            heir.take_messages(fitted, runtime)?;
        }
        heir.hold_latent_statistics(&mut rewrite)?;
        let sizes = heir.hold_sizes(&mut rewrite, &[], fitted.sizes());
        heir.model.rewrite(&mut heir.graph, rewrite, |rewrite| {
            sizes.into_iter().for_each(|size| rewrite.replace(size, size));
        });
        heir.hold_bounds(&shared, fitted.sizes());

        let parent = (!heir.feeds.is_empty()).then_some((parent, places));
        this.inherit(heir, parent)
    }

    /// Turns the feeds of `heir`, which the data alone settle, into constants at the sizes of
    /// `new`.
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
        let output = |feed: &Feed| {
            let input = heir.graph.input(feed.input);
            Output { name: input.name.to_string(), node: feed.node, order: input.order.clone() }
        };
        let outputs: Vec<Output> = feeds.iter().map(output).collect();
        let arrays = self.averages(heir.fitted.clone(), &outputs)?;
        let sizes = Sizes::new(&heir.graph, |dim| new.sizes()[dim]);
        for ((feed, output), array) in feeds.iter().zip(&outputs).zip(arrays) {
            let place = places.of(&heir.graph, &output.order, self.runtime.sizes());
            let element = |at: usize| place(at).map_or(feed.filler, |at| array[at]);
            let elements = collected((0..sizes.count(&output.order)).map(element))?;
            let element = Box::new(move |at: usize| elements[at]);
            heir.constants.push(Constant { input: feed.input, element });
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
            let plates = &own.site.plates;
            if self.changes.alters(&self.graph, plates) {
                continue;
            }
            let mut settled = own.settled;
            if self.graph.as_constant(settled).is_none() {
                let (input, known) = self.graph.add_input("(known)", plates, Ty::Bool, Role::Data);
                self.feed(input, settled, 0.0);
                settled = known;
            }
            self.model.sites[at].settled = settled;
        }
    }

    /// Gives each of the `shared` sites that is integrated out its draws given the fitted data.
    fn take_integrated(&mut self, shared: &[usize]) {
        let fitted = self.fitted.model.clone();
        for &at in shared {
            if self.model.sites[at].is_integrated() {
                self.take_latent(at, &fitted.sites[at]);
            }
        }
    }

    /// Keeps the fitted value of each of the `shared` latents, though its bounds may read a size.
    fn hold_bounds(&mut self, shared: &[usize], fitted: &Sizes) {
        let graph = &mut self.graph;
        let changed = self.changes.renewed.union(&self.changes.extended);
        for &at in shared {
            let own = &mut self.model.sites[at];
            let bounds = graph.cone(&[own.site.inside]);
            let mut rewrite = Rewrite::default();
            for &dim in changed.iter() {
                let size = graph.size(dim);
                if bounds.binary_search(&size).is_ok() {
                    rewrite.replace(size, graph.constant(fitted[dim] as f64));
                }
            }
            own.fitted = own.fitted.map(|node| rewrite.apply(graph, node));
        }
    }

    /// Adds what the fitted observations say about the summed-out sites that the new data share.
    fn take_messages(&mut self, fitted: &Runtime, new: &Runtime) -> Result<()> {
        let changes = self.with_all_rows_renewed(new);
        let sites = &self.model.sites;
        let is_left_out = |at: usize| sites[at].is_evidence() && sites[at].lacks_inputs;
        let Question { model, evidence, graph, .. } = &mut self.fitted;
        let mut fresh: Vec<Message> = Vec::new();
        for message in messages(model, evidence, graph, &changes, is_left_out)? {
            let members = message.members.iter().map(|&at| &sites[at]);
            let mut is_new = false;
            for own in members.filter(|own| own.is_evidence()) {
                is_new |= own.lacks_inputs || !is_repeated(fitted, new, &self.graph, own)?;
            }
            fresh.extend(is_new.then_some(message));
        }
        self.receive(fresh);
        Ok(())
    }

    /// A guide may tie the rows of a plate to their positions, but other data there are still new,
    /// unless labels or an index say which row is which.
    fn with_all_rows_renewed(&self, new: &Runtime) -> Changes {
        let has_identity = |dim: DimId| {
            let is_range =
                new.record().inputs.iter().any(|input| new.record().groups_of(input) == Some(dim));
            is_range || new.labels().contains_key(self.graph.dim_name(dim))
        };
        let mut changes = self.changes.clone();
        for own in self.model.sites.iter().filter(|own| own.is_evidence()) {
            let plates = &own.site.plates;
            if let Some(&outermost) = plates.first()
                && !has_identity(outermost)
                && !self.changes.renews(&self.graph, plates)
            {
                changes.renewed.absorb(&Dims::one(self.graph.root(outermost)));
            }
        }
        changes
    }
}

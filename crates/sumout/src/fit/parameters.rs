//! Reading and setting values by name.

use sumout_ir::random::Key;
use sumout_ir::{DimId, Mode, NodeId, Op};
use sumout_model::record::{Record, Site, SiteKind};
use sumout_model::{Column, ErrorKind, Result, new_error, numbers_of, unknown_name};
use sumout_runtime::Query;

use super::state::Fit;
use crate::array::Array;

/// Something that has a value.
struct Readable<'a> {
    name: &'a str,
    node: NodeId,
    order: Vec<DimId>,
}

/// The parameters, the sites and the deterministic values.
fn readables(record: &Record) -> impl Iterator<Item = Readable<'_>> {
    let parameters = record.parameters.iter().map(|parameter| {
        let input = record.graph.input(parameter.id);
        Readable { name: &input.name, node: parameter.value, order: input.order.clone() }
    });
    let sites = record.model.iter().filter(|site| site.kind != SiteKind::Factor);
    let sites =
        sites.map(|site| Readable { name: &site.name, node: site.value, order: site.order() });
    let deterministics = record.deterministics.iter().map(|named| Readable {
        name: &named.name,
        node: named.node,
        order: named.order.clone(),
    });
    parameters.chain(sites).chain(deterministics)
}

fn check_has_one_value(record: &Record, &Readable { name, node, .. }: &Readable) -> Result<()> {
    let graph = &record.graph;
    let is_placeholder = |&node: &NodeId| matches!(graph[node].op, Op::Placeholder(_));
    let Some(placeholder) = graph.cone(&[node]).into_iter().find(is_placeholder) else {
        return Ok(());
    };
    let site = record.model.iter().find(|site| site.value == placeholder);
    let cause = site.map_or(name, |site| &site.name);
    let message = format!(
        "it has no single value, because `{cause}` is summed out; ask the posterior for the \
         `marginals` or the `most_likely` value of `{cause}`"
    );
    new_error(ErrorKind::InvalidValue, message).site(name).fail()
}

impl Fit {
    /// The current value of a parameter, a deterministic value or a site. A random guide is held at
    /// its centre, which for a normal one is the median; [`Fit::posterior`] has means and draws.
    pub fn value(&mut self, name: &str) -> Result<Array> {
        self.draw_next_rows();
        let record = self.runtime.record();
        let Some(found) = readables(record).find(|known| known.name == name) else {
            let known = readables(record).map(|known| known.name);
            return unknown_name(name, "parameter, site or deterministic value", known).fail();
        };
        check_has_one_value(record, &found)?;
        if self.may_be_unknown(&found) {
            return self.posterior().centre(name);
        }

        let Readable { node, order, .. } = found;
        let mut graph = record.graph.clone();
        let evaluating: Vec<NodeId> = graph.in_mode(&[node], Mode::Evaluating);
        let centre = graph.at_median_draws(&evaluating);
        let elements = self.runtime.elements(Query::new(graph, centre), &order, Key::default())?;
        let array = Array::new(self.runtime.graph(), &order, self.runtime.sizes(), elements);
        Ok(array.labelled(self.runtime.labels()))
    }

    /// Whether `found` may have elements that the fit does not know, and a query would draw from
    /// the model. A minibatch is read as the next step has it.
    fn may_be_unknown(&self, found: &Readable) -> bool {
        let record = self.runtime.record();
        let neutral = &self.objective.neutral;
        let is_named = |site: &Site| *site.name == *found.name;
        if self.runtime.parameter(found.name).is_ok() {
            return neutral.partly_fitted.iter().any(|&at| is_named(&neutral.sites[at]));
        }
        let is_batched = |&node: &NodeId| {
            record.graph[node].dims.iter().any(|dim| record.subsamples.contains_key(dim))
        };
        let is_observed = |site: &Site| site.kind == SiteKind::Observed && is_named(site);
        !record.model.iter().any(is_observed)
            && !record.graph.cone(&[found.node]).iter().any(is_batched)
    }

    /// Sets a parameter, on its constrained scale, to all its elements or to one number.
    pub fn set<'a>(&mut self, parameter: &str, elements: impl Into<Column<'a>>) -> Result<()> {
        self.runtime.check_device()?;
        let column = elements.into();
        let (count, number) = numbers_of(&column);
        self.runtime.set_from(parameter, count, number, self.key())
    }
}

//! Starting, setting and reading what a session fits.

use sumout_ir::random::Key;
use sumout_ir::{Binary, DimId, InputId, NodeId, Op, Rewrite, Unary};
use sumout_model::bind::{position, shape};
use sumout_model::record::{Parameter, Record, SiteKind, quoted};
use sumout_model::{ErrorKind, NewError, Result, new_error};

use crate::Array;
use crate::session::Session;

fn error(record: &Record, parameter: &Parameter, kind: ErrorKind, message: String) -> NewError {
    new_error(kind, message).site(&record.graph.input(parameter.id).name).at(parameter.line)
}

pub fn unknown_name<'a>(name: &str, what: &str, known: impl Iterator<Item = &'a str>) -> NewError {
    let mut known: Vec<&str> = known.collect();
    known.sort_unstable();
    known.dedup();
    new_error(
        ErrorKind::UnknownName,
        format!("no {what} has this name; the names are {}", quoted(known)),
    )
    .site(name)
}

impl Session {
    pub fn parameter_names(&self) -> impl Iterator<Item = &str> {
        self.record.parameters.iter().map(|parameter| &*self.record.graph.input(parameter.id).name)
    }

    pub fn parameter(&self, name: &str) -> Result<&Parameter> {
        let at = self.parameter_names().position(|known| known == name);
        at.map(|at| &self.record.parameters[at])
            .ok_or_else(|| unknown_name(name, "parameter", self.parameter_names()).into())
    }

    /// Gives each parameter its starting value, and clears `cleared`.
    pub fn start(&mut self, seed: u64, cleared: &[InputId]) -> Result<()> {
        let mut graph = self.record.graph.clone();
        // One parameter may start from another.
        let mut rewrite = Rewrite::default();
        let mut failures = Vec::new();
        let mut stores = Vec::new();
        for parameter in &self.record.parameters {
            let start = rewrite.apply(&mut graph, parameter.start);
            rewrite.replace(graph.input(parameter.id).node, start);
            let is_number = graph.binary(Binary::Equal, start, start);
            let is_nan = graph.unary(Unary::Not, is_number);
            failures.push(graph.any(is_nan, &graph[is_nan].dims.clone()));
            stores.push(graph.store(parameter.id, start));
        }
        let zero = graph.constant(0.0);
        stores.extend(cleared.iter().map(|&input| graph.store(input, zero)));
        let failed =
            self.with_query(graph, [&failures[..], &stores].concat(), |machine, query| {
                machine.run(query, 0, Key::new(seed, u64::MAX));
                (0..failures.len()).find(|&at| machine.scalar(query, at) != 0.0)
            })?;
        failed.map_or(Ok(()), |at| {
            let parameter = &self.record.parameters[at];
            let message =
                format!("its start must be {}; start it from another value", parameter.constraint);
            error(&self.record, parameter, ErrorKind::InvalidParameter, message).fail()
        })
    }

    /// Sets a parameter on its constrained scale. If the elements are refused, nothing changes.
    pub fn set(&mut self, name: &str, elements: &[f64], key: Key) -> Result<()> {
        let parameter = self.parameter(name)?.clone();
        let mut graph = self.record.graph.clone();
        let order = graph.input(parameter.id).order.clone();
        let count = self.sizes().count(&order);
        if elements.len() != count && elements.len() != 1 {
            let message = format!(
                "it has {count} elements ({}), not {}; give all of them, or one for all",
                shape(&graph, &order, self.sizes()),
                elements.len()
            );
            return error(&self.record, &parameter, ErrorKind::InvalidInput, message).fail();
        }
        let before = self.machine.input(&graph, parameter.id);
        self.machine.write(&graph, parameter.id, &|at| elements[at % elements.len()]);
        let store = graph.store(parameter.id, parameter.inverse);
        let outcome =
            self.with_query(graph, vec![parameter.admissible, store], |machine, query| {
                machine.run(query, 0, key);
                machine.output(query, 0, &order).iter().position(|&admissible| admissible == 0.0)
            });
        if outcome != Ok(None) {
            self.machine.write(&self.record.graph, parameter.id, &|at| before[at]);
        }
        outcome?.map_or(Ok(()), |at| {
            let message = format!(
                "it cannot be set to {}: it must be {}",
                elements[at % elements.len()],
                parameter.constraint
            );
            error(&self.record, &parameter, ErrorKind::InvalidParameter, message)
                .row(position(&self.record.graph, &order, self.sizes(), at))
                .fail()
        })
    }

    /// The value of a parameter, a site or a deterministic value.
    pub fn value(&mut self, name: &str) -> Result<Array> {
        let Record { graph, parameters, model, deterministics, .. } = &self.record;
        let parameters = parameters
            .iter()
            .map(|own| (&*graph.input(own.id).name, own.value, graph.input(own.id).order.clone()));
        let sites = model
            .iter()
            .filter(|site| site.kind != SiteKind::Factor)
            .map(|site| (&*site.name, site.value, site.order()));
        let named =
            deterministics.iter().map(|named| (&*named.name, named.node, named.order.clone()));
        let all = parameters.chain(sites).chain(named);
        let Some((_, node, order)): Option<(_, NodeId, Vec<DimId>)> =
            all.clone().find(|known| known.0 == name)
        else {
            return unknown_name(
                name,
                "parameter, site or deterministic value",
                all.map(|known| known.0),
            )
            .fail();
        };
        if let Some(cause) = graph
            .cone(&[node])
            .into_iter()
            .find(|&node| matches!(graph[node].op, Op::Placeholder(_)))
        {
            let cause =
                model.iter().find(|site| site.value == cause).map_or(name, |site| &site.name);
            let message = format!(
                "it has no single value, because `{cause}` is summed out; ask the posterior for the `marginals` or the `most_likely` value of `{cause}`"
            );
            return new_error(ErrorKind::InvalidValue, message).site(name).fail();
        }
        let mut graph = graph.clone();
        let [node] = graph.at_median_draws([node]);
        let elements = self.query(graph, &[(node, &order)], Key::default())?.remove(0);
        Ok(Array::new(&self.record.graph, &order, self.sizes(), elements))
    }

    /// The unconstrained elements of every parameter.
    pub fn snapshot(&self) -> Vec<Vec<f64>> {
        self.record
            .parameters
            .iter()
            .map(|parameter| self.machine.input(&self.record.graph, parameter.id))
            .collect()
    }

    pub fn restore(&mut self, snapshot: &[Vec<f64>]) {
        for (parameter, elements) in self.record.parameters.iter().zip(snapshot) {
            self.machine.write(&self.record.graph, parameter.id, &|at| elements[at]);
        }
    }
}

//! The Kalman filter. It takes a chain's state out of its equations, and leaves their innovations,
//! which are independent. The unknowns above the chain stay in those as columns of the filter's
//! mean (de Jong, 1991), so a vague prior on a start or a coefficient never enters its covariance.
//!
//! ```text
//! predict   P = F P Fᵀ + R Rᵀ                      m = F m + c
//! update    s = 1 + w hᵀ P h,  k = w P h / s       e = r + hᵀ m,  with the weight w / s
//!           P = P - k hᵀ P                         m = m - k e
//! ```

use std::collections::{BTreeMap, BTreeSet};

use sumout_ir::{Binary, Compound, Dims, Graph, NodeId, Unary};

use super::equation::Equation;
use super::parts::{Column, Form, Part, Parts, dot};
use super::transition::{Carried, Transition};

/// A symmetric matrix over some parts, by the blocks on and above its diagonal. Each lies along its
/// first part and across its second. One that is absent is 0.
struct Covariance<'a> {
    parts: Vec<&'a Part>,
    blocks: BTreeMap<(usize, usize), NodeId>,
}

impl Covariance<'_> {
    fn get(&self, graph: &mut Graph, a: usize, b: usize) -> Option<NodeId> {
        if a <= b {
            return self.blocks.get(&(a, b)).copied();
        }
        let turned: NodeId = self.parts[b].turned(graph, *self.blocks.get(&(b, a))?);
        Some(self.parts[a].turned_back(graph, turned))
    }
}

/// The sum of the `terms` that are not 0.
fn total(graph: &mut Graph, terms: Vec<NodeId>) -> Option<NodeId> {
    terms.into_iter().reduce(|sum, term| graph.add(sum, term))
}

/// What one equation of each step does to the state.
struct Update {
    /// The equation's coefficient of each row of the state that it reads.
    loadings: Vec<(usize, NodeId)>,
    /// For each row.
    gains: Vec<Option<NodeId>>,
    /// The variance of the innovation, over that of the equation's own noise.
    inflation: NodeId,
}

pub struct Filter {
    pub transition: Transition,
    /// Each has one number for each element of the chain's plates.
    pub equations: Vec<Equation>,
    updates: Vec<Update>,
}

impl Filter {
    pub fn new(
        graph: &mut Graph,
        parts: &Parts,
        transition: Transition,
        equations: Vec<Equation>,
    ) -> Self {
        let mut this = Self { transition, equations, updates: Vec::new() };
        let before: Covariance = this.carried_covariance(graph, parts);
        let mut covariance: Covariance = this.predict(graph, parts, &before);
        for equation in &this.equations {
            let rows = this.transition.rows.iter().enumerate();
            let loading = |(row, (part, _)): (usize, &(usize, Form))| {
                Some((row, *equation.form.get(&Column::Part(*part))?))
            };
            let loadings: Vec<(usize, NodeId)> = rows.filter_map(loading).collect();
            this.updates.push(update(graph, &mut covariance, loadings, equation.weight));
        }
        for (&(a, b), &carry) in &before.blocks {
            let mut next: NodeId =
                covariance.get(graph, a, b).unwrap_or_else(|| graph.constant(0.0));
            for row in BTreeSet::from([a, b]) {
                next = covariance.parts[row].renamed(graph, next, before.parts[row]);
            }
            graph.bind(carry, next);
        }
        this
    }

    /// The covariance of the state before each step. Sequences whose parameters and gaps are the
    /// same share it.
    fn carried_covariance<'a>(&self, graph: &mut Graph, parts: &'a Parts) -> Covariance<'a> {
        let Transition { time, plates, rows, carried, noises } = &self.transition;
        let is_state = |part: usize| {
            rows.iter().any(|row| row.0 == part)
                || carried.iter().any(|own| own.before == part)
                || noises.iter().any(|noise| noise.parts.contains(&part))
        };
        let forms = rows.iter().map(|row| &row.1).chain(self.equations.iter().map(|own| &own.form));
        let of_state =
            forms.flatten().filter(|own| matches!(own.0, &Column::Part(part) if is_state(part)));
        let weights = self.equations.iter().map(|own| own.weight);
        let nodes: Vec<NodeId> = of_state.map(|(_, &node)| node).chain(weights).collect();
        let varying: Dims = graph.dims_of(&nodes).intersection(plates);

        let own: Vec<&Part> = carried.iter().map(|own| &parts[own.before]).collect();
        let zero: NodeId = graph.constant(0.0);
        let mut blocks: BTreeMap<(usize, usize), NodeId> = BTreeMap::new();
        for b in 0..own.len() {
            for a in 0..=b {
                let dims: Dims = varying.union(&own[a].along()).union(&own[b].across());
                blocks.insert((a, b), graph.carry(*time, zero, &dims));
            }
        }
        Covariance { parts: own, blocks }
    }

    fn predict<'a>(
        &self,
        graph: &mut Graph,
        parts: &'a Parts,
        before: &Covariance,
    ) -> Covariance<'a> {
        let Transition { rows, carried, noises, .. } = &self.transition;
        let coefficient = |row: usize, part: usize| rows[row].1.get(&Column::Part(part)).copied();
        let own: Vec<&Part> = rows.iter().map(|row| &parts[row.0]).collect();
        let mut blocks: BTreeMap<(usize, usize), NodeId> = BTreeMap::new();
        for a in 0..rows.len() {
            // Row a of F P.
            let mut halfway: Vec<Option<NodeId>> = Vec::new();
            for column in 0..carried.len() {
                let mut terms: Vec<NodeId> = Vec::new();
                for &Carried { row, before: part, .. } in carried {
                    if let Some((f, p)) = coefficient(a, part).zip(before.get(graph, row, column)) {
                        terms.push(dot(graph, f, p, &parts[part].along()));
                    }
                }
                halfway.push(total(graph, terms));
            }
            for (b, second) in own.iter().enumerate().skip(a) {
                let mut terms: Vec<NodeId> = Vec::new();
                for part in noises.iter().flat_map(|noise| noise.parts.clone()) {
                    if let Some((left, right)) = coefficient(a, part).zip(coefficient(b, part)) {
                        let right: NodeId = second.turned(graph, right);
                        terms.push(dot(graph, left, right, &parts[part].along()));
                    }
                }
                for (&Carried { before: part, .. }, left) in carried.iter().zip(&halfway) {
                    if let Some((left, right)) = left.zip(coefficient(b, part)) {
                        let right: NodeId = second.turned(graph, right);
                        let right: NodeId = parts[part].turned(graph, right);
                        terms.push(dot(graph, left, right, &parts[part].across()));
                    }
                }
                blocks.extend(total(graph, terms).map(|block| ((a, b), block)));
            }
        }
        Covariance { parts: own, blocks }
    }

    /// The innovation of each equation, for one column. `input` gives its coefficient in a function
    /// of the transition, `offsets` that in each equation, and it has the dimensions `along`.
    pub fn innovations(
        &self,
        graph: &mut Graph,
        parts: &Parts,
        mut input: impl FnMut(&mut Graph, &Form) -> Option<NodeId>,
        offsets: &[Option<NodeId>],
        along: &Dims,
    ) -> Vec<NodeId> {
        let Transition { time, plates, rows, carried, .. } = &self.transition;
        let zero: NodeId = graph.constant(0.0);
        let mut carries: Vec<NodeId> = Vec::new();
        for Carried { before, start, .. } in carried {
            let start: NodeId = input(graph, start).unwrap_or(zero);
            carries.push(graph.carry(
                *time,
                start,
                &plates.union(along).union(&parts[*before].along()),
            ));
        }
        let mut means: Vec<NodeId> = Vec::new();
        for (_, form) in rows {
            let mut terms: Vec<NodeId> = input(graph, form).into_iter().collect();
            for (&Carried { before, .. }, &carry) in carried.iter().zip(&carries) {
                if let Some(&coefficient) = form.get(&Column::Part(before)) {
                    terms.push(dot(graph, coefficient, carry, &parts[before].along()));
                }
            }
            means.push(total(graph, terms).unwrap_or(zero));
        }
        let mut innovations: Vec<NodeId> = Vec::new();
        for (Update { loadings, gains, .. }, offset) in self.updates.iter().zip(offsets) {
            let mut innovation: NodeId = offset.unwrap_or(zero);
            for &(row, loading) in loadings {
                let term: NodeId = dot(graph, loading, means[row], &parts[rows[row].0].along());
                innovation = graph.add(innovation, term);
            }
            for (mean, gain) in means.iter_mut().zip(gains) {
                let change: NodeId = gain.map_or(zero, |gain| graph.mul(gain, innovation));
                *mean = graph.sub(*mean, change);
            }
            innovations.push(innovation);
        }
        for (&Carried { row, before, .. }, &carry) in carried.iter().zip(&carries) {
            let next: NodeId = parts[rows[row].0].renamed(graph, means[row], &parts[before]);
            graph.bind(carry, next);
        }
        innovations
    }

    /// The weight of the innovation of equation number `at`.
    pub fn weight(&self, graph: &mut Graph, at: usize) -> NodeId {
        graph.binary(Binary::Div, self.equations[at].weight, self.updates[at].inflation)
    }

    /// The equations without the state, in the columns that `is_above` picks, and the term that
    /// each step leaves.
    pub fn whiten(
        &self,
        graph: &mut Graph,
        parts: &Parts,
        is_above: impl Fn(Column) -> bool,
    ) -> (Vec<Equation>, NodeId) {
        let Transition { rows, carried, .. } = &self.transition;
        let forms = rows.iter().map(|row| &row.1).chain(carried.iter().map(|own| &own.start));
        let forms = forms.chain(self.equations.iter().map(|own| &own.form));
        let columns: BTreeSet<Column> = forms.flat_map(Form::keys).copied().collect();
        let mut whitened: Vec<Equation> = Vec::new();
        let mut logs: Vec<NodeId> = Vec::new();
        for (at, equation) in self.equations.iter().enumerate() {
            whitened.push(Equation {
                weight: self.weight(graph, at),
                form: Form::new(),
                ..equation.clone()
            });
            logs.push(graph.unary(Unary::Log, self.updates[at].inflation));
        }
        for column in columns.into_iter().filter(|&column| is_above(column)) {
            let input = |_: &mut Graph, form: &Form| form.get(&column).copied();
            let offsets: Vec<_> =
                self.equations.iter().map(|own| input(graph, &own.form)).collect();
            let innovations = self.innovations(graph, parts, input, &offsets, &parts.along(column));
            for (equation, innovation) in whitened.iter_mut().zip(innovations) {
                equation.form.insert(column, innovation);
            }
        }
        let logs: NodeId = graph.add_all(&logs);
        (whitened, graph.scale(logs, -0.5))
    }
}

/// Conditions `covariance` on one equation.
fn update(
    graph: &mut Graph,
    covariance: &mut Covariance,
    loadings: Vec<(usize, NodeId)>,
    weight: NodeId,
) -> Update {
    let parts: Vec<&Part> = covariance.parts.clone();
    // Some row of a matrix, times h.
    let times_loadings =
        |graph: &mut Graph, block: &dyn Fn(&mut Graph, usize) -> Option<NodeId>| {
            let mut terms: Vec<NodeId> = Vec::new();
            for &(b, loading) in &loadings {
                let loading: NodeId = parts[b].turned(graph, loading);
                terms.extend(
                    block(graph, b).map(|block| dot(graph, block, loading, &parts[b].across())),
                );
            }
            total(graph, terms)
        };
    let mut columns: Vec<Option<NodeId>> = Vec::new();
    let mut rows: Vec<Option<NodeId>> = Vec::new();
    for own in 0..parts.len() {
        columns.push(times_loadings(graph, &|graph, b| covariance.get(graph, own, b)));
        // Rounding leaves a block on the diagonal not quite symmetric. That error would grow from
        // step to step, if P h served for hᵀ P.
        let mut terms: Vec<NodeId> = Vec::new();
        for &(a, loading) in &loadings {
            let block: Option<NodeId> = covariance.get(graph, a, own);
            terms.extend(block.map(|block| dot(graph, block, loading, &parts[a].along())));
        }
        rows.push(total(graph, terms));
    }
    let mut terms: Vec<NodeId> = Vec::new();
    for &(a, loading) in &loadings {
        terms.extend(columns[a].map(|column| dot(graph, column, loading, &parts[a].along())));
    }
    let variance: NodeId = total(graph, terms).unwrap_or_else(|| graph.constant(0.0));
    let excess: NodeId = graph.mul(weight, variance);
    let inflation: NodeId = graph.with_number(Binary::Add, excess, 1.0);
    let shrinkage: NodeId = graph.reciprocal(inflation);
    let rate: NodeId = graph.mul(weight, shrinkage);
    let gains: Vec<Option<NodeId>> =
        columns.iter().map(|own| own.map(|own| graph.mul(own, rate))).collect();

    // Joseph's form. The correction is 0 but for what the first step loses where it cancels.
    let first_step = |graph: &mut Graph, a: usize, b: usize| {
        let block: Option<NodeId> = covariance.get(graph, a, b);
        let Some((gain, row)) = gains[a].zip(rows[b]) else { return block };
        let explained: NodeId = graph.mul(gain, row);
        let block: NodeId = block.unwrap_or_else(|| graph.constant(0.0));
        Some(graph.sub(block, explained))
    };
    let mut blocks: BTreeMap<(usize, usize), NodeId> = BTreeMap::new();
    for (a, &column) in columns.iter().enumerate() {
        let found: Option<NodeId> = times_loadings(graph, &|graph, b| first_step(graph, a, b));
        let error: Option<NodeId> = found.zip(column).map(|(found, column)| {
            let exact: NodeId = graph.mul(column, shrinkage);
            graph.sub(found, exact)
        });
        for b in a..parts.len() {
            let Some(mut block) = first_step(graph, a, b) else { continue };
            if let Some((error, gain)) = error.zip(gains[b]) {
                let gain: NodeId = parts[b].turned(graph, gain);
                let correction: NodeId = graph.mul(error, gain);
                let correction: NodeId = graph.compound(Compound::Detach, correction);
                block = graph.sub(block, correction);
            }
            blocks.insert((a, b), block);
        }
    }
    covariance.blocks = blocks;
    Update { loadings, gains, inflation }
}

//! Finds the site and the row that a query fails on.

use sumout_ir::{Graph, NodeId};
use sumout_model::{Error, ErrorKind, Result};
use sumout_objective::checks;
use sumout_objective::forward::parameters;
use sumout_objective::{Joint, Objective};

use super::question::{Basis, Question};
use super::runner::Point;
use super::state::Posterior;
use crate::diagnose::{Search, overflow};

impl Posterior<'_> {
    /// The first of `suspects`, whose nodes are in `question`, that is at fault at `point`.
    fn first_fault(
        &mut self,
        mut question: Question,
        joint: &Joint,
        suspects: &[checks::Suspect],
        point: Point,
    ) -> Result<Option<Error>> {
        question.conditions.clear();
        let graph = question.graph.clone();
        let precision = self.runtime.precision();
        let subsamples = &self.runtime.record().subsamples;
        let batches = self.chosen.iter().map(|&batch| (batch, subsamples[&batch])).collect();
        let mut evaluate = |graph: Graph, roots: Vec<NodeId>| {
            self.scalars(Question { graph, ..question.clone() }, roots, point)
        };
        let mut search = Search { evaluate: &mut evaluate, precision, batches };
        search.first_fault(graph, joint, suspects)
    }

    /// Refuses data that no parameters could make right.
    pub(super) fn check_data(&mut self) -> Result<()> {
        let mut question = self.question()?;
        let evidence = question.evidence.clone();
        let mut suspects = checks::of_data(&mut question.graph, &evidence.joint);
        let all: Vec<NodeId> = suspects.iter().map(|suspect| suspect.hits).collect();
        if !self.runtime.holds(&question.graph, &all) {
            suspects.retain(|suspect| self.runtime.holds(&question.graph, &[suspect.hits]));
        }
        self.first_fault(question, &evidence.joint, &suspects, Point::Draw(0))?.map_or(Ok(()), Err)
    }

    /// Refuses numbers that make a parameter of an observed site impossible, also where it has no
    /// observation to be checked with. A missing one is no such number.
    pub(super) fn check_parameters(&mut self, mut question: Question, basis: Basis) -> Result<()> {
        let model = question.model.clone();
        let mut suspects = Vec::new();
        for own in model.sites.iter().filter(|own| own.is_evidence() && !own.may_have_gaps) {
            for check in parameters(&own.site) {
                let graph = &mut question.graph;
                let is_of_data = graph.fixed_by_data(&[check.holds])[&check.holds];
                if !is_of_data || !self.runtime.holds(graph, &[check.holds]) {
                    continue;
                }
                let fails = [graph.not(check.holds), graph.is_number(check.value)];
                let fails = graph.all_of(&[&fails[..], &own.shown].concat());
                let fails = graph.anywhere_but(fails, &own.site.plates);
                let fails = question.node_at_a_draw(basis, fails)?;
                suspects.push((&own.site, check, question.shown_part(fails, &own.site.plates)));
            }
        }
        if suspects.is_empty() {
            return Ok(());
        }
        question.conditions.clear();
        let roots = suspects.iter().map(|(.., fails)| question.graph.anywhere_but(fails.node, &[]));
        let roots = roots.collect();
        let found = self.scalars(question.clone(), roots, Point::Draw(0))?;
        let Some(at) = found.iter().position(|&fails| fails != 0.0) else { return Ok(()) };
        let (site, check, fails) = &suspects[at];
        let fails = self.at(question, fails, Point::Draw(0))?;
        let mut rest = fails.iter().position(|&own| own != 0.0).unwrap_or_default();
        let mut row = fails.dims().to_vec();
        for (_, place) in row.iter_mut().rev() {
            let size = *place;
            *place = rest % size;
            rest /= size;
        }
        let message = format!(
            "its `{}` must be {}; correct the numbers that it is computed from",
            check.name, check.requirement
        );
        site.error(ErrorKind::InvalidParameter, message).row(row).fail()
    }

    /// Why the evidence is not finite at `point`.
    pub(super) fn explain(&mut self, point: Point, is_centred: bool) -> Error {
        let explained = self.question().and_then(|mut question| {
            question.is_centred = is_centred;
            let objective = question.evidence.clone().objective(&mut question.graph)?;
            Ok(self.explain_loss(question, &objective, point))
        });
        explained.unwrap_or_else(|error| error)
    }

    /// Why the loss of `objective`, whose nodes are in `question`, is not finite at `point`.
    pub(super) fn explain_loss(
        &mut self,
        mut question: Question,
        objective: &Objective,
        point: Point,
    ) -> Error {
        let mut suspects = checks::suspects(&mut question.graph, objective);
        suspects.retain(|suspect| self.runtime.holds(&question.graph, &[suspect.hits]));
        match self.first_fault(question, &objective.joint, &suspects, point) {
            Ok(fault) => fault.unwrap_or_else(overflow),
            Err(error) => error,
        }
    }
}

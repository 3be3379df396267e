//! Finds the site and the row that a query fails on.

use sumout_ir::{Graph, NodeId};
use sumout_model::{Error, Result};
use sumout_objective::checks;
use sumout_objective::{Joint, Objective};

use super::question::Question;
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

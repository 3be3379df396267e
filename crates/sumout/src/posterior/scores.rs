//! How well the model fits: the ELBO, and WAIC and PSIS-LOO without the matrix of draws by units.

use sumout_ir::{Extent, InputId, NodeId, Rewrite, Role, Ty};
use sumout_model::{ErrorKind, Result, new_error};
use sumout_stats::{LeftOut, Score, Waic, leave_out};

use super::pointwise::Pointwise;
use super::state::Posterior;
use crate::array::Array;
use crate::criticism::{Elpd, Units};

impl Posterior<'_> {
    /// The mean ELBO over the draws, with a KL weight of 1. On new data, it is a held-out score.
    pub fn elbo(&mut self) -> Result<f64> {
        if self.source.stored.is_some() {
            let message = "kept draws have no density, and so no ELBO; ask the fit, or use `waic`";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        let mut graph = self.runtime.graph().clone();
        let mut rewrite = Rewrite::default();
        rewrite.replace(graph.input(self.objective.kl_weight).node, graph.constant(1.0));
        let totals: Vec<NodeId> = self.objective.terms.iter().map(|term| term.total).collect();
        let loss = graph.add_all(&totals);
        let loss = rewrite.apply(&mut graph, loss);
        let loss = self.average(graph, loss, &[])?[0];
        if loss.is_nan() { Err(self.explain(0)) } else { Ok(-loss) }
    }

    /// The log-likelihood of each unit of an observed site, along a first dimension `draws`.
    ///
    /// Discrete sites are summed out, and a unit is what that leaves independent: a row of a
    /// mixture, or a whole sequence of a Markov chain. Other sites that share those discrete sites
    /// are taken as given.
    pub fn log_likelihood(&mut self, site: &str) -> Result<Array> {
        let pointwise = Pointwise::new(&self.runtime, &self.objective.joint, site)?;
        self.collect(site, pointwise.graph, pointwise.log_likelihood, &pointwise.order)
    }

    /// The widely applicable information criterion of an observed site, over the units of
    /// [`log_likelihood`](Posterior::log_likelihood). It holds five numbers for each unit, however
    /// many draws there are.
    pub fn waic(&mut self, site: &str) -> Result<Elpd> {
        let pointwise = Pointwise::new(&self.runtime, &self.objective.joint, site)?;
        let counted = self.counted(&pointwise)?;
        let Pointwise { graph, log_likelihood, order, .. } = pointwise;
        let units = Units::new(site, &graph, &order, self.runtime.sizes());
        let draws = self.source.count;
        let totals = self.over_draws(graph, vec![log_likelihood], &units.for_waic(), |runner| {
            let mut totals = vec![Waic::default(); units.count];
            for draw in 0..draws {
                let count = (draw + 1) as f64;
                runner.visit_finite(draw, &order, |unit, x| totals[unit].add(x, count))?;
            }
            Ok(totals)
        })?;
        let scores = totals.iter().map(|unit| unit.score(draws as f64));
        Ok(Elpd::new(units.dims, counted, scores, None))
    }

    /// Leave-one-out cross-validation of an observed site by Pareto-smoothed importance sampling,
    /// over the units of [`log_likelihood`](Posterior::log_likelihood). It takes them in blocks,
    /// and goes through the draws once for each.
    pub fn loo(&mut self, site: &str) -> Result<Elpd> {
        let pointwise = Pointwise::new(&self.runtime, &self.objective.joint, site)?;
        let counted = self.counted(&pointwise)?;
        let units = Units::new(site, &pointwise.graph, &pointwise.order, self.runtime.sizes());
        let results = self.leave_each_out(pointwise, &units)?;
        let shape = |(unit, &counts): (&LeftOut, &bool)| if counts { unit.pareto_k } else { 0.0 };
        let shapes = results.iter().zip(&counted).map(shape).collect();
        let score = |unit: &LeftOut| Score {
            elpd: unit.elpd,
            effective_parameters: unit.fitted - unit.elpd,
        };
        Ok(Elpd::new(units.dims, counted, results.iter().map(score), Some(shapes)))
    }

    /// Which units count, at the first draw.
    fn counted(&mut self, pointwise: &Pointwise) -> Result<Vec<bool>> {
        let Pointwise { graph, counts, order, .. } = pointwise;
        self.over_draws(graph.clone(), vec![*counts], &[], |runner| {
            let mut counted = Vec::with_capacity(runner.query.sizes().count(order));
            runner.visit(0, order, |_, flag| counted.push(flag != 0.0))?;
            Ok(counted)
        })
    }

    fn leave_each_out(&mut self, mut pointwise: Pointwise, units: &Units) -> Result<Vec<LeftOut>> {
        let draws = self.source.count;
        let resources = self.runtime.resources();
        let threads = resources.thread_count();
        let blocks = units.for_loo(draws, resources.spare(self.memory(&[]).peak_bytes));
        let is_split = blocks.rows < units.rows;
        let picker = is_split.then(|| narrow_to_block(&mut pointwise, units.axis, blocks.rows));
        // Units are in row-major order, so a block is one stretch for each outer position.
        let inner: usize = units.dims.iter().skip(units.axis + 1).map(|&(_, size)| size).product();
        let stretch = (blocks.rows * inner).max(1);

        let Pointwise { graph, log_likelihood, order, .. } = pointwise;
        self.over_draws(graph, vec![log_likelihood], &blocks.buffers, |runner| {
            let width = runner.query.sizes().count(&order);
            let mut results = vec![LeftOut::default(); units.count];
            let mut of_block = vec![LeftOut::default(); width];
            let mut numbers = vec![0.0; width * draws];
            for first in (0..units.rows).step_by(blocks.rows) {
                // The last block overlaps the one before.
                let first = first.min(units.rows - blocks.rows);
                if let Some(picker) = picker {
                    runner.query.write(picker, &|at| (first + at) as f64);
                }
                for draw in 0..draws {
                    runner
                        .visit_finite(draw, &order, |unit, x| numbers[unit * draws + draw] = x)?;
                }
                leave_out_in_parallel(&mut of_block, &mut numbers, draws, threads);
                for (outer, own) in of_block.chunks(stretch).enumerate() {
                    let start = (outer * units.rows + first) * inner;
                    results[start..start + own.len()].copy_from_slice(own);
                }
            }
            Ok(results)
        })
    }
}

/// Makes the log-likelihood that of `rows` rows along `axis`. Returns the input that picks them.
/// The lookup moves to the leaves, so a block costs only its own share of the work.
fn narrow_to_block(pointwise: &mut Pointwise, axis: usize, rows: usize) -> InputId {
    let Pointwise { graph, log_likelihood, order, .. } = pointwise;
    let block = graph.add_dim("(block)", Extent::Fixed(rows));
    let (picker, index) = graph.add_input("(block)", &[block], Ty::Index, Role::Data);
    *log_likelihood = graph.gather_early(*log_likelihood, order[axis], index);
    order[axis] = block;
    picker
}

/// Fills each of `results` from its own `draws` of `numbers`.
fn leave_out_in_parallel(
    results: &mut [LeftOut],
    numbers: &mut [f64],
    draws: usize,
    threads: usize,
) {
    let share = results.len().div_ceil(threads).max(1);
    std::thread::scope(|scope| {
        for (results, numbers) in results.chunks_mut(share).zip(numbers.chunks_mut(share * draws)) {
            scope.spawn(move || {
                for (result, own) in results.iter_mut().zip(numbers.chunks_mut(draws)) {
                    *result = leave_out(own);
                }
            });
        }
    });
}

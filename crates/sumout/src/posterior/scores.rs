//! How well the model predicts: WAIC and PSIS-LOO without the matrix of draws by units.

use sumout_ir::{Binary, Extent, InputId, Precision, Role, Ty, rounding};
use sumout_model::{ErrorKind, Ranks, Result, new_error};
use sumout_objective::forward::Output;
use sumout_stats::{LeftOut, Score, Waic, leave_out};

use super::pointwise::{Pointwise, find_observed};
use super::runner::Point;
use super::state::Posterior;
use crate::array::Array;
use crate::criticism::{Elpd, Scored, Units};
use crate::store::room;

/// One less a row's leverage must be this many roundings, for its score to be good to a hundredth.
const LEAST_SLACK: f64 = 1000.0;

impl Posterior<'_> {
    /// The log-likelihood of each unit of an observed site, along a first dimension `draws`.
    ///
    /// Discrete sites are summed out, and a unit is what that leaves independent: a row of a
    /// mixture, or a whole sequence of a Markov chain. Other sites that share those discrete sites
    /// are taken as given. If a site of single numbers reads normal sites that are summed out, each
    /// element has its density given all the others.
    pub fn log_likelihood(&mut self, site: &str) -> Result<Array> {
        let pointwise = self.pointwise(site)?;
        self.collect(pointwise.question, &pointwise.log_likelihood)
    }

    /// The widely applicable information criterion of an observed site, over the units of
    /// [`log_likelihood`](Posterior::log_likelihood). It holds five numbers for each unit, however
    /// many draws there are.
    pub fn waic(&mut self, site: &str) -> Result<Elpd> {
        self.refuse_one_batch("WAIC")?;
        let outcome: Result<Elpd> = self.score_by_waic(site);
        self.runtime.ranks().agree("computing WAIC", outcome)
    }

    fn score_by_waic(&mut self, site: &str) -> Result<Elpd> {
        let pointwise = self.pointwise(site)?;
        let units = self.units(site, &pointwise);
        let scored = self.scored(&pointwise, &units)?;
        let Pointwise { question, log_likelihood, .. } = pointwise;
        let order = &log_likelihood.order;
        let draws = self.source.count;
        let roots = vec![log_likelihood.node];
        let totals = self.over_draws(question, roots, &units.for_waic(), |runner| {
            let mut totals = room(units.count)?;
            totals.resize(units.count, Waic::default());
            for draw in 0..draws {
                let count = (draw + 1) as f64;
                runner.visit_finite(draw, order, |unit, x| totals[unit].add(x, count))?;
            }
            Ok(totals)
        })?;
        let scores = totals.iter().map(|unit| unit.score(draws as f64));
        Ok(Elpd::new(scored, scores, None))
    }

    /// Leave-one-out cross-validation of an observed site by Pareto-smoothed importance sampling,
    /// over the units of [`log_likelihood`](Posterior::log_likelihood). It takes them in blocks,
    /// and goes through the draws once for each.
    pub fn loo(&mut self, site: &str) -> Result<Elpd> {
        self.refuse_one_batch("LOO")?;
        let outcome: Result<Elpd> = self.score_by_loo(site);
        self.runtime.ranks().agree("computing LOO", outcome)
    }

    fn score_by_loo(&mut self, site: &str) -> Result<Elpd> {
        let pointwise = self.pointwise(site)?;
        let units = self.units(site, &pointwise);
        let scored = self.scored(&pointwise, &units)?;
        let mut results = self.leave_each_out(pointwise, &units)?;
        // If something was fitted but no likelihood varies, the draws are one point, whose scores
        // are in-sample.
        let is_point: bool =
            results.iter().zip(&scored.counted).all(|(unit, &counts)| unit.is_constant || !counts);
        let is_point: bool = !scored.ranks.any("computing LOO", !is_point);
        if is_point && !self.fitted_runtime().record().parameters.is_empty() {
            results.iter_mut().for_each(|unit| unit.pareto_k = f64::INFINITY);
        }
        let shape = |(unit, &counts): (&LeftOut, &bool)| if counts { unit.pareto_k } else { 0.0 };
        let shapes = results.iter().zip(&scored.counted).map(shape).collect();
        let score = |unit: &LeftOut| Score {
            elpd: unit.elpd,
            effective_parameters: unit.fitted - unit.elpd,
        };
        Ok(Elpd::new(scored, results.iter().map(score), Some(shapes)))
    }

    pub(super) fn pointwise(&mut self, site: &str) -> Result<Pointwise> {
        let question = self.question()?;
        let at = find_observed(&self.runtime, &question, site)?;
        let evidence = question.evidence.clone();
        let pointwise = Pointwise::new(question, &evidence.joint, at)?;
        self.check_leverage(site, &pointwise)?;
        Ok(pointwise)
    }

    /// Refuses scores that rounding would spoil, as it does at the first draw.
    fn check_leverage(&mut self, site: &str, pointwise: &Pointwise) -> Result<()> {
        let Some(slack) = pointwise.slack else { return Ok(()) };
        let precision: Precision = self.runtime.precision();
        let least: f64 = LEAST_SLACK * rounding(precision);
        let fix: &str = match precision {
            Precision::F32 => "use `Precision::F64`",
            Precision::F64 => "give it more noise",
        };
        let mut question = pointwise.question.clone();
        let is_spoilt = question.graph.with_number(Binary::Less, slack, least);
        let any_is = question.graph.anywhere_but(is_spoilt, &[]);
        if self.scalars(question, vec![any_is], Point::Draw(0))?[0] == 0.0 {
            return Ok(());
        }
        let message = format!(
            "its noise is so small beside what the other rows leave unknown that rounding would \
             spoil the density of a row given them; {fix}"
        );
        new_error(ErrorKind::InvalidValue, message).site(site).fail()
    }

    fn units<'s>(&self, site: &'s str, pointwise: &Pointwise) -> Units<'s> {
        let graph = &pointwise.question.graph;
        Units::new(site, graph, &pointwise.log_likelihood.order, &self.sizes(graph))
    }

    /// Which units count and what they hold, at the first draw.
    fn scored(&mut self, pointwise: &Pointwise, units: &Units) -> Result<Scored> {
        let Pointwise { question, log_likelihood, counts, observed, .. } = pointwise;
        let labels = self.labels.clone();
        let is_local: bool = question.graph.is_local(&log_likelihood.order);
        let ranks: Ranks = if is_local { self.runtime.ranks().clone() } else { Ranks::default() };
        let roots = vec![*counts, observed.node];
        self.over_draws(question.clone(), roots, &units.for_waic(), |runner| {
            let mut counted = room(units.count)?;
            runner.visit(0, &log_likelihood.order, |_, flag| counted.push(flag != 0.0))?;
            // In f32, so that runs of either precision agree.
            let mut checksum = crc32fast::Hasher::new();
            runner
                .query
                .visit(1, &observed.order, |_, x| checksum.update(&(x as f32).to_le_bytes()));
            let checksum = checksum.finalize();
            Ok(Scored { dims: units.dims.clone(), labels, counted, checksum, ranks })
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

        let Pointwise { question, log_likelihood, .. } = pointwise;
        let order = log_likelihood.order;
        self.over_draws(question, vec![log_likelihood.node], &blocks.buffers, |runner| {
            let width = runner.query.sizes().count(&order);
            let mut results = room(units.count)?;
            results.resize(units.count, LeftOut::default());
            let mut of_block = vec![LeftOut::default(); width];
            let mut numbers = room(width * draws)?;
            numbers.resize(width * draws, 0.0);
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
    let graph = &mut pointwise.question.graph;
    let Output { node, order, .. } = &mut pointwise.log_likelihood;
    let block = graph.add_dim("(block)", Extent::Fixed(rows));
    let (picker, index) = graph.add_input("(block)", &[block], Ty::Index, Role::Data);
    *node = graph.gather_early(*node, order[axis], index);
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

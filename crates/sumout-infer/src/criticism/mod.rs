//! WAIC and PSIS-LOO, without the matrix of draws by rows.

mod comparison;
mod pointwise;
mod psis;

pub use comparison::{Comparison, Elpd, Ranked, compare};
use sumout_ir::{DimId, Extent, Graph, NodeId, Role, Sizes, Ty};
use sumout_model::Result;
use sumout_model::record::{Record, SiteKind};
use sumout_plan::{BufferReport, BufferRole, host_buffer, total_bytes};

use self::pointwise::Pointwise;
use self::psis::{LeftOut, leave_out};
use crate::array::named_sizes;
use crate::draws::moments::Moments;
use crate::objective::Objective;
use crate::posterior::Runner;
use crate::{Array, Posterior};

/// The most that LOO takes for a block of rows at all draws.
const BLOCK_BYTES: usize = 32 << 20;
/// What is held for each unit besides WAIC's totals or LOO's results: its log-likelihood at one draw,
/// or its share of the answer.
const PER_UNIT: usize = size_of::<f64>() + size_of::<bool>();

/// What WAIC knows of one unit.
#[derive(Clone, Copy)]
struct Running {
    moments: Moments,
    top: f64,
    /// The sum of the likelihoods, relative to that of `top`.
    total: f64,
}

impl Running {
    fn add(&mut self, x: f64, count: f64) {
        self.moments.add(x, count);
        let ratio = (-(x - self.top).abs()).exp();
        (self.top, self.total) = if x > self.top {
            (x, self.total * ratio + 1.0)
        } else {
            (self.top, self.total + ratio)
        };
    }
}

/// The units of one site.
struct Units<'a> {
    site: &'a str,
    dims: Vec<(String, usize)>,
    count: usize,
    /// The longest dimension's position and size, along which blocks are cut.
    longest: Option<(usize, usize)>,
}

impl<'a> Units<'a> {
    fn new(site: &'a str, graph: &Graph, order: &[DimId], sizes: &Sizes) -> Self {
        let longest = order.iter().map(|&dim| sizes[dim]).enumerate().max_by_key(|&(_, size)| size);
        Self { site, dims: named_sizes(graph, order, sizes), count: sizes.count(order), longest }
    }

    fn buffer(&self, element_bytes: usize) -> BufferReport {
        host_buffer(self.site, BufferRole::Criticism, self.dims.clone(), element_bytes)
    }

    fn for_waic(&self) -> Vec<BufferReport> {
        vec![self.buffer(size_of::<Running>() + PER_UNIT)]
    }

    /// The rows in one of LOO's blocks and its buffers, given the bytes that are `spare`.
    fn for_loo(&self, draws: usize, spare: usize) -> (usize, Vec<BufferReport>) {
        let results = self.buffer(size_of::<LeftOut>() + size_of::<f64>() + PER_UNIT);
        let rows = self.longest.map_or(1, |longest| longest.1).max(1);
        let per_row =
            (self.count / rows).saturating_mul(draws).saturating_mul(size_of::<f64>()).max(1);
        // Half of what is spare stays for the query that fills the block.
        let block =
            ((spare.saturating_sub(results.bytes) / 2).min(BLOCK_BYTES) / per_row).clamp(1, rows);
        let dims = vec![("draws".into(), draws), ("block".into(), self.count / rows * block)];
        (
            block,
            vec![results, host_buffer(self.site, BufferRole::Criticism, dims, size_of::<f64>())],
        )
    }
}

/// The most that WAIC or LOO holds for any observed site, if `spare` bytes are left for it.
pub fn forecast(
    objective: &Objective,
    record: &Record,
    sizes: &Sizes,
    draws: usize,
    spare: usize,
) -> Vec<BufferReport> {
    let members: Vec<_> = objective.joint.members().collect();
    let observed = objective.terms.iter().filter_map(|term| {
        let site = term
            .members
            .iter()
            .map(|&at| &members[at].site)
            .find(|site| site.kind == SiteKind::Observed)?;
        let whole: Vec<DimId> = term
            .plates
            .iter()
            .map(|dim| record.subsamples.get(dim).map_or(*dim, |source| source.full))
            .collect();
        Some(Units::new(&site.name, &record.graph, &whole, sizes))
    });
    observed
        .flat_map(|units| [units.for_waic(), units.for_loo(draws, spare).1])
        .max_by_key(|buffers| total_bytes(buffers))
        .unwrap_or_default()
}

/// Gives `take` each element of a query's first output with its number. Returns whether all are finite.
fn visit(runner: &Runner, order: &[DimId], mut take: impl FnMut(usize, f64)) -> bool {
    let mut at = 0;
    let mut finite = true;
    runner.machine.visit(runner.query, 0, order, |x| {
        take(at, x);
        at = at + 1;
        finite = finite && x.is_finite();
    });
    finite
}

/// Runs `action` on each of `results` with its stretch of `numbers`, on `threads` threads.
fn in_parallel(
    results: &mut [LeftOut],
    numbers: &mut [f64],
    threads: usize,
    action: fn(&mut [f64]) -> LeftOut,
) {
    let share = results.len().div_ceil(threads).max(1);
    let width = numbers.len() / results.len().max(1);
    std::thread::scope(|scope| {
        for (results, numbers) in
            results.chunks_mut(share).zip(numbers.chunks_mut((share * width).max(1)))
        {
            scope.spawn(move || {
                results
                    .iter_mut()
                    .zip(numbers.chunks_mut(width))
                    .for_each(|(result, own)| *result = action(own))
            });
        }
    });
}

impl Posterior<'_> {
    fn pointwise<'s>(&mut self, site: &'s str) -> Result<(Graph, Pointwise, Units<'s>)> {
        let objective = self.objective.clone();
        let session = self.session();
        let mut graph = session.record.graph.clone();
        let pointwise = Pointwise::new(&objective.joint, &mut graph, site)?;
        pointwise.check_whole(&session.record, session.sizes(), site)?;
        let units = Units::new(site, &graph, &pointwise.units, session.sizes());
        Ok((graph, pointwise, units))
    }

    /// Which units count, at the first draw.
    fn counted(&mut self, graph: &Graph, node: NodeId, order: &[DimId]) -> Result<Vec<bool>> {
        self.replay(graph.clone(), vec![node], &[], |runner| {
            let mut counted = Vec::with_capacity(runner.machine.sizes().count(order));
            runner
                .run(0)
                .map(|()| _ = visit(runner, order, |_, flag| counted.push(flag != 0.0)))
                .map(|()| counted)
        })
    }

    /// The log-likelihood of each unit of an observed site, along a first dimension `draws`.
    ///
    /// Discrete sites are summed out, and a unit is what that leaves independent: a row of a mixture, or a
    /// whole sequence of a Markov chain. Other sites that share those discrete sites are taken as given.
    pub fn log_likelihood(&mut self, site: &str) -> Result<Array> {
        let (graph, pointwise, _) = self.pointwise(site)?;
        self.collect(site, graph, pointwise.log_likelihood, &pointwise.units)
    }

    /// The widely applicable information criterion of an observed site, over the units of
    /// [`log_likelihood`](Posterior::log_likelihood). It holds five numbers for each unit, however many
    /// draws there are.
    pub fn waic(&mut self, site: &str) -> Result<Elpd> {
        let (graph, Pointwise { log_likelihood, counts, units: order }, units) =
            self.pointwise(site)?;
        let counted = self.counted(&graph, counts, &order)?;
        let totals = self.replay(graph, vec![log_likelihood], &units.for_waic(), |runner| {
            let mut totals =
                vec![
                    Running { moments: Moments::default(), top: f64::NEG_INFINITY, total: 0.0 };
                    units.count
                ];
            for draw in 0..runner.draws {
                runner.run(draw)?;
                if !visit(runner, &order, |unit, x| totals[unit].add(x, (draw + 1) as f64)) {
                    return Ok(Err(draw));
                }
            }
            Ok(Ok(totals))
        })?;
        let totals = totals.map_err(|draw| self.explain(draw))?;
        let draws = self.draws as f64;
        let scores = totals.iter().map(|unit| {
            (
                unit.top + (unit.total / draws).ln() - unit.moments.squares / draws,
                unit.moments.squares / draws,
            )
        });
        Ok(Elpd::new(units.dims, counted, scores, None))
    }

    /// Leave-one-out cross-validation of an observed site by Pareto-smoothed importance sampling, over the
    /// units of [`log_likelihood`](Posterior::log_likelihood). It takes them in blocks, and goes through
    /// the draws once for each.
    pub fn loo(&mut self, site: &str) -> Result<Elpd> {
        let (mut graph, Pointwise { mut log_likelihood, counts, units: mut order }, units) =
            self.pointwise(site)?;
        let counted = self.counted(&graph, counts, &order)?;
        let held = self.memory(&[]).peak_bytes;
        let threads = self.session().resources.thread_count();
        let (block, buffers) = units.for_loo(
            self.draws,
            self.session()
                .resources
                .budget
                .map_or(usize::MAX, |budget| budget.saturating_sub(held)),
        );
        let (axis, rows) = units.longest.unwrap_or((0, 1));
        let inner: usize = units.dims.iter().skip(axis + 1).map(|dim| dim.1).product();
        let picker = (block < rows).then(|| {
            let part = graph.add_dim("(block)", Extent::Fixed(block));
            let (input, index) = graph.add_input("(block)", &[part], Ty::Index, Role::Data);
            log_likelihood = graph.gather_early(
                log_likelihood,
                std::mem::replace(&mut order[axis], part),
                index,
            );
            input
        });
        let results = self.replay(graph, vec![log_likelihood], &buffers, |runner| {
            let draws = runner.draws;
            let width = runner.machine.sizes().count(&order);
            let mut results = vec![LeftOut::default(); units.count];
            let mut own = vec![LeftOut::default(); width];
            let mut numbers = vec![0.0; width * draws];
            // The last block overlaps the one before.
            for first in (0..rows).step_by(block).map(|first| first.min(rows - block)) {
                picker.iter().for_each(|&input| {
                    runner.machine.write(runner.graph, input, &|at| (first + at) as f64)
                });
                for draw in 0..draws {
                    runner.run(draw)?;
                    if !visit(runner, &order, |unit, x| numbers[unit * draws + draw] = x) {
                        return Ok(Err(draw));
                    }
                }
                in_parallel(&mut own, &mut numbers, threads, leave_out);
                for (outer, stretch) in own.chunks((block * inner).max(1)).enumerate() {
                    results[(outer * rows + first) * inner..][..stretch.len()]
                        .copy_from_slice(stretch);
                }
            }
            Ok(Ok(results))
        })?;
        let results = results.map_err(|draw| self.explain(draw))?;
        let shapes = results
            .iter()
            .zip(&counted)
            .map(|(unit, &counts)| if counts { unit.pareto_k } else { 0.0 })
            .collect();
        Ok(Elpd::new(
            units.dims,
            counted,
            results.iter().map(|unit| (unit.elpd, unit.fitted - unit.elpd)),
            Some(shapes),
        ))
    }
}

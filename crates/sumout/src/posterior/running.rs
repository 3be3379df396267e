//! The one way in which a posterior's queries run, and the two commonest uses of it.

use rustc_hash::FxHashSet;
use sumout_ir::{DimId, Graph, InputId, NodeId, Op};
use sumout_model::Result;
use sumout_objective::forward::Output;
use sumout_plan::{BufferReport, BufferRole, MemoryReport, host_buffer, total_bytes, with_buffers};
use sumout_runtime::{Loaded, Query};

use super::feed::Feed;
use super::question::{Question, inputs_of};
use super::runner::{Guard, Point, Runner, Stop, Supplier};
use super::state::{Parent, Posterior};
use crate::array::{Array, named_sizes};
use crate::store::{KEEP_LESS, filled, room};

type Body<'a> = &'a mut dyn FnMut(&mut Runner) -> Result<(), Stop>;

impl Posterior<'_> {
    /// What stays while a query runs, with `more` beside it.
    pub(super) fn memory(&self, more: &[BufferReport]) -> MemoryReport {
        let mut report = self.runtime.memory();
        // The program makes way for a query.
        report.peak_bytes = self.runtime.input_bytes();
        report.buffers.retain(|buffer| buffer.role != BufferRole::Scratch);
        let stored = self.source.stored.as_ref();
        let mut buffers = stored.map(|stored| stored.store.buffers()).unwrap_or_default();
        buffers.extend_from_slice(more);
        let mut rise = total_bytes(&buffers);
        if let Some(parent) = &self.parent {
            let of_parent = parent.posterior.memory(&[]);
            buffers.extend(of_parent.buffers);
            rise = rise.saturating_add(of_parent.peak_bytes);
        }
        with_buffers(report, &buffers, rise)
    }

    /// Frees the memory that `more` need, or refuses them with the advice `fix`.
    pub(super) fn make_way(&mut self, more: &[BufferReport], fix: &str) -> Result<()> {
        self.runtime.budget().admit(&self.memory(more), fix)?;
        self.runtime.make_way_for(total_bytes(more));
        Ok(())
    }

    /// Loads `roots` of `question` for `body` to run at the draws. `beside` is the memory that
    /// `body` will hold, which counts against the budget.
    pub(super) fn over_draws<T>(
        &mut self,
        question: Question,
        roots: Vec<NodeId>,
        beside: &[BufferReport],
        body: impl FnOnce(&mut Runner) -> Result<T, Stop>,
    ) -> Result<T> {
        let has_rows = |rows: DimId| roots.iter().any(|&root| question.graph[root].dims.has(rows));
        if self.runtime.record().streamed.is_some_and(has_rows) {
            self.warn_of_one_batch();
        }
        let report = self.memory(beside);
        self.runtime.budget().admit(&report, KEEP_LESS)?;
        let mut body = Some(body);
        let mut answer = None;
        let mut once = |runner: &mut Runner| {
            answer = Some(body.take().expect("a query has one body")(runner)?);
            Ok(())
        };
        let is_centred = question.is_centred;
        match self.run(question, roots, report.peak_bytes, &mut once) {
            Ok(()) => Ok(answer.expect("the body has run")),
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::NotFinite(point)) => Err(self.explain(point, is_centred)),
        }
    }

    /// Loads the query, and that of the parent if it takes anything from there. `held` bytes are
    /// taken meanwhile, the runtime's own inputs among them.
    fn run(
        &mut self,
        question: Question,
        mut roots: Vec<NodeId>,
        held: usize,
        body: Body,
    ) -> Result<(), Stop> {
        let Question { mut graph, conditions, is_centred, .. } = question;
        let mut guards = Vec::new();
        for (holds, error) in conditions.into_iter().filter(|&(holds, _)| !graph.always(holds)) {
            guards.push(Guard { output: roots.len(), error });
            roots.push(holds);
        }
        if is_centred {
            roots = graph.at_median_draws(&roots);
        }
        if let Some((rows, number)) = self.batch {
            roots = graph.with_draws_of_batch(&roots, rows, number);
        }
        let inputs = inputs_of(&graph, &roots);
        let Self { runtime, source, constants, parent, .. } = self;
        let feeds = parent.iter().flat_map(|parent| &parent.feeds);
        let feeds: Vec<Feed> = feeds.filter(|feed| inputs.contains(&feed.input)).cloned().collect();
        let passing = parent.as_ref().map_or(0, |parent| parent.passing_bytes(&graph, &feeds));
        let held = held.saturating_add(passing);
        // Two plans are loaded at once, and each may have half of what is spare.
        let spare = runtime.resources().budget.map_or(0, |budget| budget.saturating_sub(held));
        let held = if feeds.is_empty() { held } else { held + spare / 2 };
        let query = Query::new(graph, roots).setting_aside(held - runtime.input_bytes());

        let mut query = Some(query);
        let mut run_own = |supplier: Supplier| {
            let query = query.take().expect("a query is loaded once");
            runtime.query(query, |query| {
                for constant in constants.iter().filter(|own| inputs.contains(&own.input)) {
                    query.write(constant.input, &constant.element);
                }
                Ok(body(&mut Runner {
                    query,
                    source,
                    supplier: &mut |point, query| supplier(point, query),
                    guards: &guards,
                }))
            })?
        };
        match parent.as_deref_mut().filter(|_| !feeds.is_empty()) {
            Some(parent) => parent.supply(&feeds, is_centred, held, &mut run_own),
            None => run_own(&mut |_, _| Ok(())),
        }
    }

    /// The values of `roots`, which have no dimensions, at `point`.
    pub(super) fn scalars(
        &mut self,
        question: Question,
        roots: Vec<NodeId>,
        point: Point,
    ) -> Result<Vec<f64>> {
        let outputs = 0..roots.len();
        self.over_draws(question, roots, &[], |runner| {
            runner.run_at(point)?;
            Ok(outputs.map(|output| runner.query.scalar(output)).collect())
        })
    }

    /// The buffer of a result that has `output` once, or at each of some `draws`.
    fn result(&self, graph: &Graph, output: &Output, draws: Option<usize>) -> BufferReport {
        let leading = draws.map(|draws| ("draws".to_owned(), draws));
        let dims = leading.into_iter().chain(named_sizes(graph, &output.order, &self.sizes(graph)));
        host_buffer(&output.name, BufferRole::Draws, dims.collect(), size_of::<f64>())
    }

    /// The elements of `output` at each draw, along a first dimension `draws`.
    pub(super) fn collect(&mut self, question: Question, output: &Output) -> Result<Array> {
        let draws = self.source.count;
        let buffer = self.result(&question.graph, output, Some(draws));
        let count = buffer.bytes / size_of::<f64>();
        let dims = buffer.dims.clone();
        let all = self.over_draws(question, vec![output.node], &[buffer], |runner| {
            let mut all = room(count)?;
            for draw in 0..draws {
                runner.visit(draw, &output.order, |_, element| all.push(element))?;
            }
            Ok(all)
        })?;
        Ok(Array::over(dims, all).labelled(&self.labels))
    }

    /// The mean of `output` over the draws.
    pub(super) fn average(&mut self, question: Question, output: &Output) -> Result<Array> {
        Ok(self.averages(question, std::slice::from_ref(output))?.remove(0))
    }

    /// The mean of each of `outputs` over the draws, or its value at the first if all are the same
    /// at every draw.
    pub(super) fn averages(
        &mut self,
        question: Question,
        outputs: &[Output],
    ) -> Result<Vec<Array>> {
        let roots: Vec<NodeId> = outputs.iter().map(|output| output.node).collect();
        let draws = if self.varies(&question.graph, &roots) { self.source.count } else { 1 };
        self.means_at(question, outputs, (0..draws).map(Point::Draw))
    }

    /// The elements of `output` at one point.
    pub(super) fn at(
        &mut self,
        question: Question,
        output: &Output,
        point: Point,
    ) -> Result<Array> {
        Ok(self.means_at(question, std::slice::from_ref(output), [point].into_iter())?.remove(0))
    }

    /// The mean of each of `outputs` over some `points`.
    pub(super) fn means_at(
        &mut self,
        question: Question,
        outputs: &[Output],
        points: impl ExactSizeIterator<Item = Point>,
    ) -> Result<Vec<Array>> {
        let buffer = |output: &Output| self.result(&question.graph, output, None);
        let buffers: Vec<BufferReport> = outputs.iter().map(buffer).collect();
        let roots = outputs.iter().map(|output| output.node).collect();
        let count = points.len() as f64;
        let totals = self.over_draws(question, roots, &buffers, |runner| {
            let mut totals: Vec<Vec<f64>> = Vec::new();
            for buffer in &buffers {
                totals.push(filled(-0.0, buffer.bytes / size_of::<f64>())?);
            }
            for point in points {
                runner.run_at(point)?;
                for (number, (output, own)) in outputs.iter().zip(&mut totals).enumerate() {
                    runner.query.visit(number, &output.order, |at, element| own[at] += element);
                }
            }
            Ok(totals)
        })?;
        let mean = |(buffer, mut own): (BufferReport, Vec<f64>)| {
            own.iter_mut().for_each(|total| *total /= count);
            Array::over(buffer.dims, own).labelled(&self.labels)
        };
        Ok(buffers.into_iter().zip(totals).map(mean).collect())
    }

    /// Whether `roots` may differ from draw to draw.
    pub(super) fn varies(&self, graph: &Graph, roots: &[NodeId]) -> bool {
        let stored = self.source.stored.iter().flat_map(|stored| &stored.latents);
        let feeds = self.parent.iter().flat_map(|parent| &parent.feeds).filter(|feed| feed.varies);
        let inputs = stored.map(|&(input, _)| input).chain(feeds.map(|feed| feed.input));
        let inputs: FxHashSet<InputId> = inputs.collect();
        graph.cone(roots).into_iter().any(|node| match graph[node].op {
            Op::Input(input) => inputs.contains(&input),
            ref op => matches!(op, Op::Random(..)),
        })
    }
}

impl Parent<'_> {
    /// The bytes of the largest of `feeds` on its way to an input of `graph`.
    fn passing_bytes(&self, graph: &Graph, feeds: &[Feed]) -> usize {
        let sizes = self.posterior.sizes(graph);
        let counts = feeds.iter().map(|feed| sizes.count(&graph.input(feed.input).order));
        counts.max().unwrap_or(0).saturating_mul(size_of::<f64>())
    }

    /// Loads the nodes of `feeds`, and calls `run_child` with the function that writes them to the
    /// child's query.
    fn supply(
        &mut self,
        feeds: &[Feed],
        is_centred: bool,
        held: usize,
        run_child: &mut dyn FnMut(Supplier) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let Self { posterior, question, places, .. } = self;
        let question = Question { is_centred, ..question.clone() };
        let roots = feeds.iter().map(|feed| feed.node).collect();
        let mut is_at_fault = false;
        let outcome = posterior.run(question, roots, held, &mut |fitted| {
            let mut has_run = false;
            run_child(&mut |point: Point, child: &mut Loaded| {
                if has_run && !feeds.iter().any(|feed| feed.varies) {
                    return Ok(());
                }
                fitted.run_at(point).inspect_err(|_| is_at_fault = true)?;
                let is_due = |(_, feed): &(usize, &Feed)| feed.varies || !has_run;
                for (output, feed) in feeds.iter().enumerate().filter(is_due) {
                    let graph = child.graph();
                    let order = &graph.input(feed.input).order;
                    let mut elements = room(fitted.query.sizes().count(order))?;
                    fitted.query.visit(output, order, |_, element| elements.push(element));
                    let place = places.of(graph, order, fitted.query.sizes());
                    child.write(feed.input, &|at| place(at).map_or(feed.filler, |at| elements[at]));
                }
                has_run = true;
                Ok(())
            })
        });
        match outcome {
            Err(Stop::NotFinite(point)) if is_at_fault => {
                Err(posterior.explain(point, is_centred).into())
            }
            other => other,
        }
    }
}

//! The memory of a run, and each chain's share of the budget.

use sumout_ir::Sizes;
use sumout_model::record::Record;
use sumout_model::{Data, Outline, Ranks, Result, Trace, bind};
use sumout_objective::DensityProgram;
use sumout_plan::{
    BufferReport, BufferRole, MemoryReport, Target, host_buffer, total_bytes, with_buffers,
};
use sumout_runtime::{Budget, Resources, forecast, ranks_of};

use super::schedule::Schedule;
use super::settings::Nuts;
use super::{chain, mass, starts};
use crate::criticism;
use crate::posterior::Draws;
use crate::store::describe_outputs;

/// Each chain has its own copy of less data than this, since sharing takes a lock at each gradient.
const LEAST_SHARED_BYTES: usize = 64 << 10;

const USE_LESS: &str =
    "run fewer chains, lower `max_depth`, keep fewer sites, or keep the draws on disk";

/// How a run fits the budget.
pub struct Allotment {
    report: MemoryReport,
    /// What each chain's density gets.
    pub per_chain: Resources,
    /// Whether all chains take turns with one.
    pub takes_turns: bool,
    /// Whether there is room to review the draws,
    pub reviews: bool,
    /// to search for starts,
    pub searches: bool,
    /// and to try a low-rank mass matrix.
    pub tries_low_rank: bool,
}

impl Allotment {
    /// With only what every one of `ranks` has room for, since all must do the same.
    pub fn alike_on(self, ranks: &Ranks) -> Self {
        let on_all = |has_room: bool| !ranks.any("planning a sampler's run", !has_room);
        Self {
            searches: on_all(self.searches),
            tries_low_rank: on_all(self.tries_low_rank),
            ..self
        }
    }
}

/// What a run holds whatever its densities' plans are.
struct Needs<'a> {
    program: &'a DensityProgram,
    sizes: Sizes,
    target: Target,
    /// How many densities there are.
    densities: usize,
    samplers: Vec<BufferReport>,
    kept: Vec<BufferReport>,
}

impl Needs<'_> {
    fn data_bytes(&self) -> usize {
        let Record { graph, inputs, .. } = &self.program.record;
        let counts = inputs.iter().map(|input| self.sizes.count(&graph.input(input.id).order));
        self.target.bytes(counts.fold(0, usize::saturating_add))
    }
}

/// Whether densities that each have `resources` hold `buffer` once between them.
fn is_shared(buffer: &BufferReport, resources: &Resources) -> bool {
    resources.shared_data.is_some() && buffer.role == BufferRole::Data
}

fn shared_bytes(report: &MemoryReport, resources: &Resources) -> usize {
    total_bytes(report.buffers.iter().filter(|buffer| is_shared(buffer, resources)))
}

/// The most coordinates that a position has.
fn latent_numbers(program: &DensityProgram, sizes: &Sizes) -> usize {
    let graph = &program.record.graph;
    let whole = Sizes::new(graph, |dim| sizes[graph.whole(dim)]);
    let latents = program.outputs.latents.iter();
    let counts = latents.map(|latent| whole.count(&graph.input(latent.input).order));
    counts.fold(0, usize::saturating_add)
}

fn trajectories(numbers: usize, schedule: &Schedule) -> BufferReport {
    let dims = vec![
        ("chains".into(), schedule.chains),
        ("vectors".into(), chain::vectors_held(schedule.max_depth)),
        ("latent numbers".into(), numbers),
    ];
    host_buffer("(trajectories)", BufferRole::Sampler, dims, size_of::<f64>())
}

impl<M: Fn(&Trace)> Nuts<'_, M> {
    /// The memory that a run would need for its data, sampler, draws and any announced criticism,
    /// without allocating it. `data` need no inputs: sizes given with [`Data::size`] are enough.
    pub fn forecast(&self, data: &Data) -> Result<MemoryReport> {
        Ok(self.allot(&self.program(data)?, data)?.report)
    }

    pub(super) fn allot(&self, program: &DensityProgram, data: &Data) -> Result<Allotment> {
        let Schedule { chains, draws, .. } = self.schedule;
        let sizes = bind::sizes(&program.record, Outline::of(data), None)?;
        let ranks: Ranks = ranks_of(data);
        let takes_turns: bool = self.resources.queues_steps() || !ranks.is_alone();
        let densities: usize = if takes_turns { 1 } else { chains };
        let mut per_chain = Resources { budget: Some(usize::MAX), ..self.resources.clone() };
        per_chain.leave_cores_to(&ranks);
        per_chain.threads = (per_chain.thread_count() / densities).max(1);
        let target = per_chain.target()?;
        let graph = &program.record.graph;
        let values = describe_outputs(&program.outputs.kept, graph, &sizes, target.precision);
        let kept = self.keep.buffers(&[chain::statistics(), values].concat(), chains, draws);
        let numbers: usize = latent_numbers(program, &sizes);
        let mut samplers: Vec<BufferReport> = vec![trajectories(numbers, &self.schedule)];
        if self.schedule.low_rank == Some(true) {
            samplers.push(mass::buffer(numbers, &self.schedule));
        }
        let needs = Needs { program, sizes, target, densities, samplers, kept };
        let data_bytes: usize = needs.data_bytes();
        if densities > 1 && data_bytes >= LEAST_SHARED_BYTES {
            per_chain.share_data(&program.record.graph);
        }

        // The chains take their plates in pieces only if the run does not fit otherwise.
        let mut report = self.report(&needs, &per_chain)?;
        let budget = Budget::new(self.resources.budget);
        let limit = budget.limit(report.peak_bytes);
        if report.peak_bytes > limit {
            let on_host = total_bytes(&needs.samplers).saturating_add(total_bytes(&needs.kept));
            let shared: usize = shared_bytes(&report, &per_chain);
            per_chain.budget =
                Some(limit.saturating_sub(on_host).saturating_sub(shared) / densities + shared);
            report = self.report(&needs, &per_chain).unwrap_or(report);
        }
        budget.admit(&report, USE_LESS)?;

        // A run can do without these, so none of them is a reason to refuse it.
        let mut add_if_it_fits = |buffer: BufferReport| {
            let peak: usize = report.peak_bytes.saturating_add(buffer.bytes);
            let fits: bool = peak <= budget.limit(peak);
            if fits {
                report = with_buffers(report.clone(), std::slice::from_ref(&buffer), buffer.bytes);
            }
            fits
        };
        let reviews: bool =
            !self.keep.has_draws() || add_if_it_fits(Draws::buffer_of_review(chains, draws));
        let searches: bool = !self.has_given_start()
            && starts::is_affordable(numbers, &self.schedule)
            && add_if_it_fits(starts::buffer(numbers));
        let tries_low_rank: bool = mass::is_worth_a_trial(numbers, &self.schedule)
            && add_if_it_fits(mass::buffer(numbers, &self.schedule));
        Ok(Allotment { report, per_chain, takes_turns, reviews, searches, tries_low_rank })
    }

    /// The memory of the whole run, if each chain's density has `per_chain`.
    fn report(&self, needs: &Needs, per_chain: &Resources) -> Result<MemoryReport> {
        let Schedule { chains, draws, .. } = self.schedule;
        let &Needs { program, ref sizes, target, densities, ref samplers, ref kept } = needs;
        let DensityProgram { record, versions, outputs } = program;
        let mut report = forecast(&record.graph, versions, per_chain, target, sizes)?;
        let one_density = report.peak_bytes;
        let each_further: usize = one_density.saturating_sub(shared_bytes(&report, per_chain));
        for buffer in
            report.buffers.iter_mut().filter(|own| densities > 1 && !is_shared(own, per_chain))
        {
            buffer.dims.insert(0, ("chains".into(), densities));
            buffer.bytes = buffer.bytes.saturating_mul(densities);
        }

        let mut for_criticism = Vec::new();
        if self.keep.expects_criticism() {
            let spare = self.resources.spare(one_density.saturating_add(total_bytes(kept)));
            let objective = &outputs.objective;
            for_criticism = criticism::forecast(objective, record, sizes, chains * draws, spare);
        }
        // Criticism comes after the chains have gone, and needs one copy of the data.
        let sampling =
            each_further.saturating_mul(densities - 1).saturating_add(total_bytes(samplers));
        let rise = sampling.max(total_bytes(&for_criticism)).saturating_add(total_bytes(kept));
        let buffers = [&kept[..], samplers, &for_criticism].concat();
        Ok(with_buffers(report, &buffers, rise))
    }
}

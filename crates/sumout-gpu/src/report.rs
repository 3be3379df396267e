//! The launches, threads and traffic of a plan's step, from its schedule alone.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sumout_ir::{Dims, InputId};
use sumout_plan::{
    Card, Instruction, KernelReport, LaunchReport, LoadError, Loop, Plan, View, kernel_report,
    launch_report,
};

use crate::commands::Code;
use crate::emit::{Addresses, Span};
use crate::schedule::context::cells;
use crate::schedule::launch::{Job, JobKind, Kernel, Launch};
use crate::schedule::total::Total;
use crate::schedule::uses::{Location, Uses, looked_up, stored};
use crate::schedule::watchdog::Cut;
use crate::schedule::{Context, Schedule, print};
use crate::source::{keep_sources, keeps_sources};

/// The report of a plan that was made for `card`. Its data phase is no part of a step.
pub fn report(card: &Card, plan: &Plan) -> Result<LaunchReport, LoadError> {
    let schedule: Schedule = Schedule::new(plan);
    if keeps_sources() {
        write_kernels(plan, &schedule)?;
    }
    let mut kernels: Vec<KernelReport> = Vec::new();
    for launches in &schedule.phases[1..] {
        add_launches(card, &Context::new(plan), launches, 1, &mut kernels);
    }
    Ok(launch_report(kernels))
}

/// Keeps the sources of the kernels, as they would be if all inputs shared one allocation.
fn write_kernels(plan: &Plan, schedule: &Schedule) -> Result<(), LoadError> {
    let mut spans: FxHashMap<InputId, Span> = FxHashMap::default();
    let mut start: usize = 0;
    for input in plan.graph.input_ids() {
        let len: usize = plan.shapes.layout(&plan.graph.input(input).order).len;
        spans.insert(input, Span { allocation: 0, start, len });
        start = start.saturating_add(len);
    }
    let pages: Vec<usize> = (1..=schedule.pages.lens.len()).collect();
    let addresses: Addresses = Addresses { schedule, pages: &pages, input: &|input| spans[&input] };
    let (_, programs) = Code::new(plan, &addresses, usize::MAX)?;
    keep_sources(&programs).map_err(LoadError::Unsupported)
}

fn turns(context: &Context, header: &Loop) -> usize {
    context.max_extent(header.dim).div_ceil(header.piece)
}

/// Adds the kernels of `launches`, which a step runs so many `times`.
fn add_launches(
    card: &Card,
    context: &Context,
    launches: &[Launch],
    times: usize,
    kernels: &mut Vec<KernelReport>,
) {
    for launch in launches {
        match launch {
            Launch::Kernel(kernel) => kernels.push(of_kernel(card, context, kernel, times)),
            Launch::HostLoop(header, body) => {
                let times: usize = times.saturating_mul(turns(context, header));
                add_launches(card, &context.inside(header), body, times, kernels);
            }
            // The memory report lists those.
            Launch::RoundTrip(_) => {}
        }
    }
}

fn of_kernel(card: &Card, context: &Context, kernel: &Kernel, times: usize) -> KernelReport {
    let cut: Cut = context.cut(kernel);
    let (inside, steps) = match kernel {
        Kernel::Persistent(own) => (context.inside(&own.header), turns(context, &own.header)),
        Kernel::Concurrent(_) | Kernel::Serial(_) => (context.clone(), 1),
    };
    let jobs = kernel.stages().iter().flatten();
    let moved: usize = jobs.map(|job| cells_moved(&inside, job)).fold(0, usize::saturating_add);
    let bytes: usize = context.plan.target.bytes(moved).saturating_mul(steps).saturating_mul(times);
    let threads: usize = cut.at_once.saturating_mul(kernel.width(context.width));
    let mut report: KernelReport = kernel_report(card, threads);
    report.sites = sites(context, kernel);
    report.work = print::kernel(context, kernel);
    report.launches = (cut.launches() * steps.div_ceil(cut.most_steps)).saturating_mul(times);
    report.steps = steps;
    report.bytes_moved = bytes;
    report
}

/// What a job computes, without any epilogue.
fn instructions(job: &Job) -> &[Instruction] {
    match &job.kind {
        JobKind::Pass(pass) => &pass.instructions,
        JobKind::Product(product) => std::slice::from_ref(&product.instruction),
        JobKind::Scan(scan) => std::slice::from_ref(&scan.instruction),
        JobKind::Finish(_) | JobKind::Clear(..) => &[],
    }
}

fn sites(context: &Context, kernel: &Kernel) -> Vec<String> {
    let mut work: BTreeMap<&str, usize> = BTreeMap::new();
    for own in kernel.stages().iter().flatten().flat_map(instructions) {
        if let Some(site) = context.graph().origin_of(own.node).site.as_deref() {
            let total: &mut usize = work.entry(site).or_default();
            *total = total.saturating_add(context.volume(&own.loop_dims));
        }
    }
    let mut sites: Vec<&str> = work.keys().copied().collect();
    sites.sort_by_key(|site| Reverse(work[site]));
    sites.into_iter().map(String::from).collect()
}

/// The cells of each value that a job reads, and of each that it writes.
#[derive(Default)]
struct Traffic(FxHashMap<(Location, bool), usize>);

impl Traffic {
    fn note(&mut self, view: &View, is_written: bool, cells: usize) {
        if let Some(location) = stored(view) {
            let most: &mut usize = self.0.entry((location, is_written)).or_default();
            *most = cells.max(*most);
        }
    }

    /// What an instruction takes from another of `all` passes in registers.
    fn note_all(&mut self, context: &Context, all: &[Instruction]) {
        for (own, sources) in all.iter().zip(Uses::new(all).sources) {
            let elements: usize = context.volume(&own.loop_dims);
            for (slot, view) in own.args.iter().enumerate().filter(|&(at, _)| sources[at].is_none())
            {
                let dims: Dims = view.layout.dims().collect();
                let whole: Dims = looked_up(context.graph(), own, slot);
                let len: usize = context.plan.shapes.capacity.count(&dims.intersection(&whole));
                let len: usize = len.saturating_mul(context.volume(&dims.without(&whole)));
                self.note(view, false, len.min(elements));
            }
            self.note(&own.out, true, cells(&context.axes(own)).min(elements));
        }
    }
}

fn partial_cells<'a>(totals: impl IntoIterator<Item = &'a Total>) -> usize {
    let with_partials = totals.into_iter().filter(|total| total.partials.is_some());
    with_partials.map(|total| cells(&total.axes).saturating_mul(total.slot_count())).sum()
}

fn cells_moved(context: &Context, job: &Job) -> usize {
    let mut traffic: Traffic = Traffic::default();
    let totals: Vec<&Total> = match &job.kind {
        JobKind::Pass(pass) => pass.totals.iter().flatten().collect(),
        JobKind::Product(product) => vec![&product.total],
        JobKind::Scan(_) => Vec::new(),
        JobKind::Finish(finish) => finish.totals.iter().collect(),
        JobKind::Clear(_, axes) => return cells(axes),
    };
    traffic.note_all(context, instructions(job));
    for total in totals.iter().filter(|total| total.partials.is_some()) {
        // Only the job that finishes it writes it.
        traffic.0.retain(|&key, _| Some(key) != stored(&total.out).map(|own| (own, true)));
        if matches!(job.kind, JobKind::Finish(_)) {
            traffic.note(&total.out, true, cells(&total.axes));
        }
    }
    if let Some(epilogue) = job.epilogue() {
        traffic.note_all(context, &epilogue.pass.instructions);
        let product: Option<Location> = stored(&totals[0].out);
        traffic.0.retain(|&(own, is_written), _| {
            Some(own) != product || (is_written && epilogue.stores_product)
        });
    }
    traffic.0.into_values().fold(partial_cells(totals), usize::saturating_add)
}

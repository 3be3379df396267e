//! One kernel for each kind of launch.

use sumout_plan::Loop;
use sumout_ssa::{Argument, BinOp, Statement, Val};

use super::addresses::{Addresses, Span};
use super::emitter::{Emitter, InView, LoopStep, Source};
use crate::schedule::Context;
use crate::schedule::launch::{Job, JobKind, Kernel};

/// `is_cut` says that it will be launched for some of its workgroups at a time.
pub fn kernel(context: &Context, addresses: &Addresses, kernel: &Kernel, is_cut: bool) -> Source {
    let outputs = kernel.stages().iter().flatten().flat_map(Job::outputs);
    let written: Vec<Span> = outputs.filter_map(|view| addresses.span(view)).collect();
    let context: Context = Context { width: kernel.width(context.width), ..context.clone() };
    let emitter: Emitter = Emitter::new(context, addresses, written, is_cut);
    match kernel {
        Kernel::Concurrent(jobs) => emitter.concurrent(jobs),
        Kernel::Serial(stages) => emitter.serial(stages),
        Kernel::Persistent(own) => emitter.persistent_loop(&own.header, &own.stages, own.groups),
    }
}

impl Emitter<'_> {
    fn job(&mut self, job: &Job, group: Val) {
        self.b.new_epoch();
        match &job.kind {
            JobKind::Pass(pass) => match &pass.team {
                Some(team) => self.team_pass(pass, team, group),
                None => self.solo_pass(pass, group),
            },
            JobKind::Product(product) => self.product(product, group),
            JobKind::Scan(scan) => self.scan(scan, group),
            JobKind::Clear(view, axes) => self.clear(view, axes, job.groups, group),
            JobKind::Finish(finish) => self.finish_totals(finish, job.groups, group),
        }
    }

    fn concurrent(mut self, jobs: &[Job]) -> Source {
        let group = self.group();
        let mut first = 0;
        let mut iterations = 0;
        for job in jobs {
            self.b.new_epoch();
            // For a workgroup before the job's first, the difference wraps round to a large number.
            let own = self.b.bin_const(BinOp::Sub, group, first as f64);
            let is_own = self.b.bin_const(BinOp::Less, own, job.groups as f64);
            self.when(is_own, |this| this.job(job, own));
            first += job.groups;
            // Jobs' counts do not add up: a software device enters the other jobs' branches, but
            // leaves their loops at once.
            iterations = iterations.max(self.b.iterations);
            self.b.iterations = 0;
        }
        Source { iterations, ..self.finish() }
    }

    fn one_after_another(&mut self, stages: &[Vec<Job>], groups: usize) {
        let group = if groups == 1 { self.b.word(0) } else { self.group() };
        for jobs in stages {
            for job in jobs {
                self.job(job, group);
            }
            if groups == 1 {
                self.b.push(Statement::Barrier { is_shared: false });
            }
        }
    }

    fn serial(mut self, stages: &[Vec<Job>]) -> Source {
        self.one_after_another(stages, 1);
        self.finish()
    }

    /// The launch gives the range of steps to take, counted in running order.
    fn persistent_loop(mut self, header: &Loop, stages: &[Vec<Job>], groups: usize) -> Source {
        let InView { start, extent } = self.in_view(header.dim);
        let piece = header.piece as f64;
        let first = self.b.argument(Argument::Range(0));
        let end = self.b.argument(Argument::Range(1));
        let one = self.b.word(1);
        let last = self.last(extent);
        let last_iteration = self.b.bin_const(BinOp::Div, last, piece);
        let counter = self.b.open_loop(1);
        let iteration = if header.backwards {
            self.b.bin_op(BinOp::Sub, last_iteration, counter)
        } else {
            counter
        };
        let passed = self.b.bin_const(BinOp::Mul, iteration, piece);
        let left = self.b.bin_op(BinOp::Sub, extent, passed);
        let in_view = InView {
            start: self.b.bin_op(BinOp::Add, start, passed),
            extent: self.b.bin_const(BinOp::Min, left, piece),
        };
        self.persistent =
            Some(LoopStep { loop_id: header.id, dim: header.dim, iteration, in_view });
        self.context = self.context.inside(header);
        self.one_after_another(stages, groups);
        let body = self.b.close();
        self.b.push(Statement::For {
            counter,
            start: first,
            end,
            step: one,
            carried: Vec::new(),
            body,
        });
        self.finish()
    }
}

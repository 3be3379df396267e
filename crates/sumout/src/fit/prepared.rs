//! Data as a fit is built on them: those of a stream's first batch, as all ranks agree on them.

use sumout_ir::{DimId, NodeId, Sizes};
use sumout_model::record::{Record, Statistics};
use sumout_model::{Data, Outline, Ranks, Result, Stream, bind, shard_of, stream_of, with_batch};
use sumout_objective::StepProgram;
use sumout_plan::BufferReport;
use sumout_runtime::{Resources, agreed, ranks_of};

use super::outputs::Totals;
use super::streaming::Streaming;

/// The order of a stream's rows is its own, so that starts with other seeds meet the same batches.
const SEED_OF_STREAMS: u64 = 0;

#[derive(Clone)]
pub(crate) struct Prepared<'a> {
    pub data: Data<'a>,
    /// What to trace for.
    pub outline: Outline,
    pub resources: Resources,
    pub streaming: Option<Streaming>,
}

impl<'a> Prepared<'a> {
    /// As much as a forecast needs: it reads no batch and asks no other rank. `trace` gives the
    /// record for an outline.
    pub fn outlined(
        data: &Data<'a>,
        resources: &Resources,
        trace: &dyn Fn(&Outline) -> Result<Record>,
    ) -> Result<Self> {
        let mut this = Self::plain(data.clone(), resources.clone());
        this.resources.leave_cores_to(&ranks_of(data));
        match stream_of(data) {
            Some(stream) => this.surveyed(stream, &trace(Outline::of(data))?),
            None => Ok(this),
        }
    }

    /// With sharded data, all ranks must call it.
    pub fn new(
        data: &Data<'a>,
        resources: &Resources,
        trace: &dyn Fn(&Outline) -> Result<Record>,
    ) -> Result<Self> {
        let mut this: Self = Self::outlined(data, resources, trace)?;
        if let Some(streaming) = &mut this.streaming {
            this.data = with_batch(data, &streaming.read(0)?);
        }
        if shard_of(data).is_some() {
            this.data = agreed(&trace(&this.outline)?, &this.data, None)?;
        }
        Ok(this)
    }

    fn plain(data: Data<'a>, resources: Resources) -> Self {
        let outline: Outline = Outline::of(&data).clone().expecting(&resources.capacities);
        Self { data, outline, resources, streaming: None }
    }

    fn surveyed(self, stream: &Stream, record: &Record) -> Result<Self> {
        let Self { data, mut resources, .. } = self;
        let rows: DimId = record.plate_called(&stream.plate)?;
        record.check_inputs_by_row(rows)?;
        let read: Vec<NodeId> = record.cone_of_sites();
        let is_read = |node: NodeId| read.binary_search(&node).is_ok();
        let is_required = |name: &str| {
            let mut parts = record.inputs.iter().filter(|own| record.source_of(own) == name);
            parts.any(|own| is_read(record.graph.input(own.id).node))
        };
        let seed = Some(SEED_OF_STREAMS);
        let mut streaming =
            Streaming::new(stream, record, &data, is_required, seed, resources.budget)?;
        if is_read(record.subsamples[&rows].indices) {
            streaming.give_numbers(record);
        }
        // One core decodes.
        if resources.threads == 0 {
            resources.threads = resources.thread_count().saturating_sub(1).max(1);
        }
        let mut this: Self = Self::plain(with_batch(&data, &streaming.blank()), resources);
        for matrix in &record.sparse {
            let entries = this.outline.entries_of(&matrix.name).filter(|_| matrix.rows == rows);
            let name: &str = record.graph.dim_name(matrix.entries);
            this.resources.capacities.extend(entries.map(|most| (name.to_owned(), most)));
        }
        Ok(Self { streaming: Some(streaming), ..this })
    }

    pub fn ranks(&self) -> Ranks {
        ranks_of(&self.data)
    }

    pub fn sizes(&self, record: &Record) -> Result<Sizes> {
        bind::sizes(record, Outline::of(&self.data), None)
    }

    /// What the host will hold beside `program`, which is refused if a stream cannot serve it.
    pub fn host_buffers(&self, program: &StepProgram) -> Result<Vec<BufferReport>> {
        let StepProgram { record, objective, settings, .. } = program;
        let mut buffers: Vec<BufferReport> = self.streaming.iter().map(Streaming::buffer).collect();
        if let Some(rows) = record.streamed {
            let sites = &objective.neutral.sites;
            record.check_rows_are_apart(rows, sites, Statistics::Refused)?;
        }
        if let Some(summed) = &settings.summed {
            buffers.push(Totals::buffer(summed, &record.graph, &self.sizes(record)?));
        }
        Ok(buffers)
    }
}

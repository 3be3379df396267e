//! A series of launches that keeps coming back becomes a CUDA graph, which costs the host one call
//! and leaves shorter gaps between kernels.

use std::ffi::c_void;

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUgraphNode, CUstream};
use cudarc::driver::{DriverError, result};

use super::queue::Queue;

/// How many series are remembered.
const MOST_SERIES: usize = 8;
/// A graph takes as long to make as a few runs without it, so a series first runs this often.
const RUNS_WITHOUT_GRAPH: usize = 2;

struct Graph {
    template: CUgraph,
    executable: CUgraphExec,
    nodes: Vec<CUgraphNode>,
}

impl Graph {
    /// A graph in which each launch follows the one before.
    ///
    /// # Safety
    /// The queue's functions must be loaded.
    unsafe fn new(queue: &Queue) -> Result<Self, DriverError> {
        let mut graph: Self = Self {
            template: std::ptr::null_mut(),
            executable: std::ptr::null_mut(),
            nodes: Vec::with_capacity(queue.shapes.len()),
        };
        // SAFETY: it only writes the handle.
        unsafe { sys::cuGraphCreate(&mut graph.template, 0) }.result()?;
        let mut pointers: Vec<*mut c_void> = Vec::new();
        for at in 0..queue.shapes.len() {
            let launch: sys::CUDA_KERNEL_NODE_PARAMS = queue.describe(at, &mut pointers);
            let before: &[CUgraphNode] = &graph.nodes[at.saturating_sub(1)..];
            let mut node: CUgraphNode = std::ptr::null_mut();
            // SAFETY: `before` holds nodes of this graph, and the driver copies the parameters.
            let status: sys::CUresult = unsafe {
                let first: *const CUgraphNode = before.as_ptr();
                sys::cuGraphAddKernelNode_v2(
                    &mut node,
                    graph.template,
                    first,
                    before.len(),
                    &launch,
                )
            };
            status.result()?;
            graph.nodes.push(node);
        }
        // SAFETY: the template is complete.
        unsafe { sys::cuGraphInstantiateWithFlags(&mut graph.executable, graph.template, 0) }
            .result()?;
        Ok(graph)
    }

    /// Sets the parameters that differ between `old`, which it has, and `new`, of the same shapes.
    fn update(&mut self, old: &Queue, new: &Queue) -> Result<(), DriverError> {
        let mut pointers: Vec<*mut c_void> = Vec::new();
        for (at, shape) in new.shapes.iter().enumerate() {
            if old.words[shape.words.clone()] != new.words[shape.words.clone()] {
                let launch: sys::CUDA_KERNEL_NODE_PARAMS = new.describe(at, &mut pointers);
                // SAFETY: the node has that function. The driver copies the parameters, and leaves
                // alone the runs that it has been given already.
                unsafe {
                    sys::cuGraphExecKernelNodeSetParams_v2(self.executable, self.nodes[at], &launch)
                }
                .result()?;
            }
        }
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both handles are this graph's own, or null, which the driver refuses. It lets a
        // run that has begun finish.
        unsafe {
            let _ = result::graph::exec_destroy(self.executable);
            let _ = result::graph::destroy(self.template);
        }
    }
}

struct Series {
    /// With the parameters of its last run.
    queue: Queue,
    runs: usize,
    graph: Option<Graph>,
}

/// The series that ran lately, the latest last.
#[derive(Default)]
pub struct Replays(Vec<Series>);

impl Replays {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Gives the driver the launches of `queue`.
    ///
    /// # Safety
    /// As for [`Queue::launch_each`]; and this must be cleared before a function is unloaded.
    pub unsafe fn launch(&mut self, queue: &Queue, stream: CUstream) -> Result<(), DriverError> {
        let mut series: Series = self.take(queue);
        series.runs += 1;
        match &mut series.graph {
            Some(graph) => graph.update(&series.queue, queue)?,
            None if series.runs > RUNS_WITHOUT_GRAPH => {
                // SAFETY: the caller keeps the functions loaded.
                series.graph = Some(unsafe { Graph::new(queue)? });
            }
            None => {}
        }
        // SAFETY: the graph has the queue's launches, for which the caller vouches.
        unsafe {
            match &series.graph {
                Some(graph) => result::graph::launch(graph.executable, stream)?,
                None => queue.launch_each(stream)?,
            }
        }
        series.queue.words.copy_from_slice(&queue.words);
        self.0.push(series);
        Ok(())
    }

    /// Takes out the series that has the shapes of `queue`, or makes room for a new one.
    fn take(&mut self, queue: &Queue) -> Series {
        if let Some(at) = self.0.iter().rposition(|own| own.queue.shapes == queue.shapes) {
            return self.0.remove(at);
        }
        if self.0.len() == MOST_SERIES {
            self.0.remove(0);
        }
        Series { queue: queue.clone(), runs: 0, graph: None }
    }
}

//! Records a call of an external function.

use std::sync::Arc;

use sumout_ir::external::{Callee, External, Function, Part, Port, Rows};
use sumout_ir::{Dims, NodeId};

use crate::handles::Handle;
use crate::tracer::{Attempt, Entry, Tracer, attempt};
use crate::wording::quoted_dims;
use crate::{Dim, ErrorKind, Value, new_error};

/// One input of a [`Call`].
#[derive(Clone, Debug)]
pub struct Argument {
    /// Its value.
    pub value: Value,
    /// The dimensions that the function sees, in its order.
    pub dims: Vec<Dim>,
    /// Whether it is one for all the rows of a block.
    pub is_weight: bool,
}

/// How many rows a function takes at once.
#[derive(Clone, Copy, Debug)]
pub enum Grouping {
    /// One.
    Single,
    /// At most this many.
    Blocks(usize),
    /// All, since each affects the others.
    Joint,
}

/// A function with its arguments.
pub struct Call {
    /// For reports and errors.
    pub name: String,
    /// What is called.
    pub function: Arc<dyn Function>,
    /// Its inputs.
    pub inputs: Vec<Argument>,
    /// The dimensions of each result.
    pub results: Vec<Vec<Dim>>,
    /// Those of further outputs, which are one for all the rows and have no gradient.
    pub summaries: Vec<Vec<Dim>>,
    /// How it takes the other dimensions of its inputs.
    pub grouping: Grouping,
}

impl Call {
    /// Its results, and then its summaries.
    #[track_caller]
    pub fn outputs(&self) -> Vec<Value> {
        // A function may join neighbours along any dimension that it sees.
        for dim in self.inputs.iter().flat_map(|input| &input.dims) {
            dim.require_order();
        }
        let count: usize = self.results.len() + self.summaries.len();
        attempt(|tracer| tracer.call(self)).unwrap_or_else(|| vec![Value(Handle::default()); count])
    }
}

impl Tracer {
    fn call(&mut self, call: &Call) -> Attempt<Vec<Value>> {
        let mut entries: Vec<Entry> = Vec::new();
        let mut inputs: Vec<Port> = Vec::new();
        for Argument { value, dims, is_weight } in &call.inputs {
            let entry: Entry = self.number(*value)?;
            self.dims_in(&entry, dims)?;
            inputs.push(Port { dims: self.order(dims)?, is_shared: *is_weight });
            entries.push(entry);
        }
        let mut outputs: Vec<Port> = Vec::new();
        for (at, dims) in call.results.iter().chain(&call.summaries).enumerate() {
            outputs.push(Port { dims: self.order(dims)?, is_shared: at >= call.results.len() });
        }
        let name: Arc<str> = call.name.as_str().into();
        let callee = Callee(call.function.clone());
        let mut external = External { name, callee, inputs, outputs, rows: Rows::Single };
        let batch: Dims = self.batch_of(&external, &entries)?;
        external.rows = self.rows_of(call, &batch, &entries);

        let external: Arc<External> = Arc::new(external);
        let args: Vec<NodeId> = entries.iter().map(|entry| entry.node).collect();
        let mut values: Vec<Value> = Vec::new();
        for (at, port) in external.outputs.iter().enumerate() {
            let node: NodeId = self.record.graph.external(&external, Part::Output(at), &args);
            let lost: Dims = if port.is_shared { external.joint_dims() } else { Dims::default() };
            values.push(self.add_value(Entry::new(node, batch.without(&lost).union(&port.dims))));
        }
        Ok(values)
    }

    /// The dimensions that pass through. None may be one that the function sees elsewhere.
    fn batch_of(&self, external: &External, entries: &[Entry]) -> Attempt<Dims> {
        let own: Dims = external.own_dims();
        let mut batch = Dims::default();
        for (at, (entry, port)) in entries.iter().zip(&external.inputs).enumerate() {
            let passing: Dims = entry.dims.without(&port.dims);
            if passing.meets(&own) {
                let dims: String = quoted_dims(&self.record.graph, &passing.intersection(&own));
                let message: String = format!(
                    "input {at} varies along {dims}, which is not listed for it, but is for \
                     another input or an output; list it for this one too, or use an `alias`"
                );
                return new_error(ErrorKind::DimensionMismatch, message).fail();
            }
            batch.absorb(&passing);
        }
        Ok(batch)
    }

    /// The steps of a scan are taken one by one, and so never share a block.
    fn rows_of(&self, call: &Call, batch: &Dims, entries: &[Entry]) -> Rows {
        let mut apart: Dims = self.open_scans[..].into();
        for (entry, _) in entries.iter().zip(&call.inputs).filter(|(_, input)| input.is_weight) {
            apart.absorb(&entry.dims.intersection(batch));
        }
        match call.grouping {
            Grouping::Single => Rows::Single,
            Grouping::Blocks(most) => Rows::Blocks { apart, most },
            Grouping::Joint => Rows::Joint(batch.without(&apart)),
        }
    }
}

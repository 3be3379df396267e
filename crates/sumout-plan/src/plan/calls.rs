//! A plan's calls of external functions: what an executor needs to make one, and their memory.

use sumout_ir::external::{Call, Caller};
use sumout_ir::{DimId, Origin};

use super::definition::Plan;
use super::instruction::View;
use super::steps::Region;

/// The memory of all the calls of one function.
pub(super) struct CallMemory<'a> {
    first: &'a Call,
    copy_bytes: usize,
    /// Its calls take turns with this.
    scratch_bytes: usize,
}

impl CallMemory<'_> {
    pub fn origin(&self) -> &Origin {
        self.first.origin()
    }

    pub fn bytes(&self) -> usize {
        self.copy_bytes.saturating_add(self.scratch_bytes)
    }
}

impl Region {
    /// If it is a call: its arguments, and then where it writes each node.
    pub fn call_operands(&self) -> impl Iterator<Item = &View> {
        let results = self.instructions.iter().map(|instruction| &instruction.out);
        self.instructions[0].args.iter().chain(results)
    }
}

impl Plan {
    /// What makes the call of `region`, if it is one. `stride(view, dim)` says how the executor
    /// lays an operand out.
    pub fn caller(
        &self,
        region: &Region,
        stride: &dyn Fn(&View, DimId) -> usize,
    ) -> Option<Caller> {
        let call: &Call = region.call.as_deref()?;
        let operands: Vec<&View> = region.call_operands().collect();
        let is_wanted: Vec<bool> =
            call.inputs_differentiated_by(self.calls.iter().map(|own| &**own));
        Some(Caller::new(call.clone(), &|operand, dim| stride(operands[operand], dim), &is_wanted))
    }

    pub(super) fn call_memory(&self) -> Vec<CallMemory<'_>> {
        let mut all: Vec<CallMemory> = Vec::new();
        for call in &self.calls {
            let known = all.iter().position(|own| own.first.has_function_of(call));
            let at: usize = known.unwrap_or_else(|| {
                all.push(CallMemory { first: call, copy_bytes: 0, scratch_bytes: 0 });
                all.len() - 1
            });
            let own: &mut CallMemory = &mut all[at];
            own.copy_bytes = own.copy_bytes.saturating_add(call.copy_bytes());
            own.scratch_bytes = own.scratch_bytes.max(call.scratch_bytes(self.threads));
        }
        all
    }

    /// The functions for which the host must wait for a device, each with how many calls it has.
    pub(super) fn round_trips(&self) -> Vec<(String, usize)> {
        let of_function = |memory: &CallMemory| {
            let calls = self.calls.iter().filter(|call| call.has_function_of(memory.first));
            (memory.origin().site.as_deref().unwrap_or_default().into(), calls.count())
        };
        match self.target.hardware() {
            Some(_) => self.call_memory().iter().map(of_function).collect(),
            None => Vec::new(),
        }
    }
}

//! Loads a call of an external function.

use sumout_ir::external::Caller;
use sumout_plan::{self as plan, Place};

use super::Loader;
use super::access::Access;
use crate::external::{ExternalCall, Stretch};
use crate::program::{Moved, Region, Special};

impl Loader<'_> {
    pub(super) fn load_call(&self, region: &mut Region, planned: &plan::Region, caller: Caller) {
        let mut operands: Vec<Stretch> = Vec::new();
        for view in planned.call_operands() {
            if let Place::Const(value) = view.place {
                operands.push(Stretch::Constant(value));
                continue;
            }
            let access: Access = self.access(view);
            region.windows.extend(access.window(Moved::Special(operands.len())));
            let end: usize = access.offset + self.plan.target.bytes(view.layout.len);
            operands.push(Stretch::Memory { start: access.offset, end });
        }
        region.planned = planned.instructions.len();
        let call = ExternalCall { caller, operands, precision: self.precision() };
        region.special = Some(Box::new(Special::Call(call)));
    }
}

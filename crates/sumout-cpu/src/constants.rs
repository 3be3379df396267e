//! Constants, where kernels can read them.

use std::collections::BTreeMap;

use sumout_ir::{Reduction, Ty};
use sumout_plan::{LANES, LoadError, Place, Plan};

use crate::memory::Block;

/// The constants of a plan, each repeated across a padded row.
pub struct Constants {
    pub block: Block,
    /// The row of each, by its bits and whether it is an index.
    pub rows: BTreeMap<(u64, bool), usize>,
}

impl Constants {
    pub fn new(plan: &Plan) -> Result<Self, LoadError> {
        let mut rows = BTreeMap::new();
        let identities =
            [Reduction::Sum, Reduction::Max].map(|reduction| (reduction.identity(), Ty::Float));
        let mut note = |value: f64, ty: Ty| {
            let row = rows.len();
            rows.entry((value.to_bits(), ty == Ty::Index)).or_insert(row);
        };
        for instruction in plan.regions().flat_map(|region| region.instructions.stream()) {
            for view in &instruction.args {
                if let Place::Const(value) = view.place {
                    note(value, view.ty);
                }
            }
        }
        for (value, ty) in identities {
            note(value, ty);
        }
        let mut block = Block::new(plan.target.bytes(rows.len() * LANES))?;
        for (&(bits, is_index), row) in &rows {
            let ty = if is_index { Ty::Index } else { Ty::Float };
            for lane in 0..LANES {
                block.set(plan.target.precision, ty, row * LANES + lane, f64::from_bits(bits));
            }
        }
        Ok(Self { block, rows })
    }
}

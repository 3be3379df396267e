//! Loads a factorisation, a solve or an inverse.

use sumout_ir::{DimId, MatrixOp, Square};
use sumout_plan as plan;

use super::Loader;
use super::access::Access;
use crate::cursor::{UNIT, slot};
use crate::factorisation::Factorisation;
use crate::kernels::shape::{Axis, OUT};
use crate::program::{Moved, Region, Special};

impl Loader<'_> {
    pub(super) fn load_factorisation(
        &self,
        region: &mut Region,
        planned: &plan::Instruction,
        function: MatrixOp,
        square: Square,
        operands: &[Access],
    ) {
        let matrix = operands[1].layout;
        let axis = |dim: DimId| {
            let stride = |at: usize| operands.get(at).map_or(0, |own| own.layout.stride(dim));
            let mut strides: [usize; 3] = [0, 1, 2].map(stride);
            // The vectors of a solve may lie along the columns, all with the same matrix.
            if dim == square.columns {
                strides[1] = 0;
            }
            Axis { slot: slot(dim), strides }
        };
        let mut batch: Vec<Axis> =
            planned.loop_dims.without(&[square.rows]).iter().map(|&dim| axis(dim)).collect();
        batch.sort_by_key(|axis| axis.strides[OUT]);
        let is_columns = |axis: &Axis| match function {
            MatrixOp::Solve { .. } => axis.strides[1] == 0,
            _ => axis.slot == slot(square.columns),
        };
        let columns: Option<Axis> = batch.iter().position(is_columns).map(|at| batch.remove(at));
        for (operand, access) in operands.iter().enumerate() {
            region.windows.extend(access.window(Moved::Special(operand)));
        }
        let factorisation = Factorisation {
            function,
            addresses: [0, 1, 2].map(|at| operands.get(at).map_or(0, |own| own.offset)),
            rows: axis(square.rows),
            columns: columns.unwrap_or(Axis { slot: UNIT, strides: [0; 3] }),
            column_stride: matrix.stride(square.columns),
            batch,
            kernel: self.instruction_set.matrix_kernel(self.precision()),
            precision: self.precision(),
        };
        region.special = Some(Box::new(Special::Factorisation(factorisation)));
    }
}

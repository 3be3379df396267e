//! The kernels of gathers and scatters.

use sumout_ir::DimId;
use sumout_plan::{self as plan, LOOKUP_ROWS, Layout, Place, TurnedTable};

use super::Loader;
use super::access::{Access, strides_along};
use crate::cursor::slot;
use crate::kernels::{KernelKind, Strides};
use crate::program::{Base, Region, Table};
use crate::run_totals::RunTotals;

impl Loader<'_> {
    /// The layout of the copy of `table`.
    pub(super) fn turned_layout(&self, table: &TurnedTable) -> Layout {
        let capacity = &self.plan.shapes.capacity;
        let axes = [(table.looked_up, capacity[table.cells]), (table.cells, 1)];
        let len: usize = capacity.count(&[table.looked_up, table.cells]);
        Layout { axes: axes.into_iter().collect(), len }
    }

    /// Has `region` copy `original` before it runs, and returns the copy.
    pub(super) fn turn<'l>(
        &self,
        region: &mut Region,
        table: &TurnedTable,
        original: &Access<'l>,
        layout: &'l Layout,
    ) -> Access<'l> {
        let is_still: bool = original.operand.base == Base::Zero && original.windows.is_empty();
        assert!(is_still && original.layout.stride(table.looked_up) == 1);
        let start: *mut u8 = self.address(self.tables, table.start, layout.len);
        let copy = Access { offset: start.expose_provenance(), layout, ..original.clone() };
        let operands: [Access; 2] = [copy.clone(), original.clone()];
        let source: *mut u8 = std::ptr::with_exposed_provenance_mut(original.offset);
        region.tables.push(Table {
            kernel: self.instruction_set.kernel(self.precision(), KernelKind::Transpose, 0),
            at: [start, source, std::ptr::null_mut(), std::ptr::null_mut()],
            strides: Strides {
                row: strides_along(&operands, Some(table.cells)),
                position: strides_along(&operands, Some(table.looked_up)),
                ..Strides::default()
            },
            looked_up: slot(table.looked_up),
            cells: slot(table.cells),
        });
        copy
    }

    /// If `planned` looks up by the index of sorted rows: their dimension, and where runs end.
    pub(super) fn run_ends_for(&self, planned: &plan::Instruction) -> Option<(DimId, usize)> {
        let grouping: &plan::Grouping = self.plan.grouping.as_ref()?;
        let is_by_group: bool = planned.args.get(1)?.place == Place::Input(grouping.index);
        self.run_ends.filter(|_| is_by_group).map(|ends| (grouping.rows, ends))
    }

    /// Room for the scatters of sorted rows that `planned` has, if any.
    pub(super) fn run_totals(&self, planned: &plan::Region) -> Option<Box<RunTotals>> {
        let grouping = self.plan.grouping.as_ref().filter(|_| planned.run_partials_len > 0)?;
        Some(Box::new(RunTotals {
            ends: self.run_ends.expect("a plan with a grouping has runs"),
            groups: self.plan.shapes.capacity[grouping.groups],
            partials_len: planned.run_partials_len,
            totals: Vec::new(),
        }))
    }

    /// Whether a lookup by one index takes a vector of neighbouring cells for each position of the
    /// tile. The operand at `table` has those, and the last of `dims` numbers them.
    pub(super) fn takes_vectors(
        &self,
        operands: &[Access],
        table: usize,
        along: Option<DimId>,
        dims: &[DimId],
    ) -> bool {
        let (Some(rows), Some(&cells), [_, _, index]) = (along, dims.last(), operands) else {
            return false;
        };
        let steps = |own: &Access| [rows, cells].map(|dim| own.stride(dim) / own.element_bytes);
        self.plan.shapes.capacity[cells] >= LOOKUP_ROWS
            && steps(&operands[table]) == [0, 1]
            && steps(&operands[1 - table])[0] == 1
            && steps(index) == [1, 0]
    }
}

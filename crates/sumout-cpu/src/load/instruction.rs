//! Each instruction that is interpreted gets a kernel, and each of its views an address and
//! strides. A kernel covers two dimensions, and the interpreter loops over the rest.
//!
//! ```text
//! t[k, j, n] = a[k, n] * b[j]   →   for j { Map(Mul): rows k, positions n, b a scalar }
//! ```

use std::sync::Arc;

use sumout_ir::{Binary, DimId, Numbering, Op, Reduction, Time, Ty};
use sumout_plan::{self as plan, LANES, LOOKUP_ROWS, Layout, Place, View, Work, panel_saving};

use super::Loader;
use super::access::{Access, strides_along};
use crate::cursor::{UNIT, slot};
use crate::kernels::shape::Axis;
use crate::kernels::{
    AS_OUTPUT, InstructionSet, KernelKind, ONTO_OUTPUT, ONTO_PARTIALS, OPERANDS, Strides, Terms,
};
use crate::product::Product;
use crate::program::{Base, Counting, Form, Instruction, Moved, Operand, Region, STREAM, Special};
use crate::recurrence::Recurrence;
use crate::totals::{Total, TotalAxis};

fn reduction_of(op: &Op) -> Reduction {
    if let Op::Reduce(reduction, _) = *op { reduction } else { Reduction::Sum }
}

fn positions_along(dim: DimId) -> Counting {
    Counting::Elements(vec![Numbering { dim, size: dim, first: None }])
}

fn scattered_into(op: &Op) -> &[DimId] {
    if let Op::Scatter { into, .. } = op { into } else { &[] }
}

/// Makes the region an affine recurrence.
fn load_recurrence(
    region: &mut Region,
    whole: &plan::Region,
    time: Time,
    product: Binary,
    operands: &[Access],
) {
    let is_still = |own: &Access| own.operand.base == Base::Zero && own.windows.is_empty();
    assert!(whole.instructions.len() == 1 && operands.iter().all(is_still));
    let recurrence = Recurrence {
        addresses: std::array::from_fn(|operand| operands[operand].offset),
        strides: strides_along(operands, whole.dim),
        backwards: time.backwards,
        zero_wins: product == Binary::MulOrZero,
    };
    region.special = Some(Box::new(Special::Recurrence(recurrence)));
}

impl Loader<'_> {
    /// Adds the total of `planned`, if it has partial results.
    pub(super) fn total(
        &self,
        region: &mut Region,
        whole: &plan::Region,
        planned: &plan::Instruction,
    ) {
        let Some((start, layout)) = &planned.partial else { return };
        let op: &Op = &self.plan.graph[planned.node].op;
        let out: Access = self.access(&planned.out);
        let axis = |&(dim, partial_stride): &(DimId, usize)| TotalAxis {
            dim,
            whole: scattered_into(op).contains(&dim),
            partial_stride,
            out_stride: out.layout.stride(dim),
        };
        let (totals, moved): (&mut Vec<Total>, fn(usize) -> Moved) = match &mut region.runs {
            Some(runs) if self.plan.adds_runs(whole, planned) => {
                (&mut runs.totals, Moved::RunTotal)
            }
            _ => (&mut region.totals, Moved::Total),
        };
        region.windows.extend(out.window(moved(totals.len())));
        totals.push(Total {
            reduction: reduction_of(op),
            partial: *start,
            address: out.offset,
            axes: layout.axes.iter().map(axis).collect(),
            is_by_slab: whole.slab.is_some_and(|slab| layout.stride(slab.dim) > 0),
        });
    }

    /// `persistent_dim` is the dimension of the persistent loop whose whole body the region is.
    pub(super) fn instruction(
        &self,
        region: &mut Region,
        whole: &plan::Region,
        persistent_dim: Option<DimId>,
        planned: &plan::Instruction,
    ) {
        let graph = &self.plan.graph;
        let along = whole.dim;
        let slab = whole.slab.map(|slab| slab.dim);
        let node = &graph[planned.node];
        let unmoved: Layout = Layout::default();
        let table = whole.tables.iter().find(|table| table.instruction == region.planned);
        let turned: Option<Layout> = table.map(|table| self.turned_layout(table));
        let mut operands: Vec<Access> =
            [&planned.out].into_iter().chain(&planned.args).map(|view| self.access(view)).collect();
        for access in
            operands.iter_mut().filter(|access| !matches!(access.operand.base, Base::Scratch))
        {
            let stepped = persistent_dim.filter(|&time| {
                access.windows.last().is_some_and(|window| {
                    window.dim == time && window.advance == 1 && !window.per_piece
                })
            });
            access.operand.second_advance = slab.or(stepped).map_or(0, |dim| access.stride(dim));
        }
        if let (Work::Product, Op::Contract(function, _)) = (planned.work, &node.op) {
            self.load_product(region, whole, planned, *function, &operands);
            return;
        }
        if let (Work::Product, &Op::Matrix(function, square)) = (planned.work, &node.op) {
            return self.load_factorisation(region, planned, function, square, &operands);
        }
        if let (Work::Compute, &Op::Affine(time, product)) = (planned.work, &node.op) {
            return load_recurrence(region, whole, time, product, &operands);
        }
        let mut dims: Vec<DimId> = planned.loop_dims.without(along.as_slice()).to_vec();
        // The last becomes the kernel's rows.
        let piece = |dim: DimId| whole.slab.filter(|slab| slab.dim == dim).map(|slab| slab.piece);
        dims.sort_by_key(|&dim| piece(dim).unwrap_or(self.plan.shapes.capacity[dim]));
        let reduction: Reduction = reduction_of(&node.op);
        let into: &[DimId] = scattered_into(&node.op);

        self.total(region, whole, planned);
        let adds_runs: bool = self.plan.adds_runs(whole, planned);
        if let Some((start, layout)) = &planned.partial {
            // The kernel writes to its chunk's partial results, not to the output.
            let base: Base = if adds_runs { Base::RunPartials } else { Base::Partials };
            let operand = Operand { base, ..Operand::default() };
            operands[0] = Access {
                operand,
                offset: start * size_of::<f64>(),
                layout,
                windows: &[],
                share: None,
                element_bytes: size_of::<f64>(),
                looked_up: &[],
            };
        }

        if let Op::Contract(product, over) = &node.op
            && planned.work == Work::Compute
            && (planned.partial.is_none() || along.is_some_and(|dim| over.has(dim)))
            && self.emit_block(region, *product, over, &mut operands, along, &dims)
        {
            return;
        }

        let is_short = dims.is_empty() && region.tile <= LANES;
        let combiner;
        let mut counting = None;
        let mut must_clear = false;
        let mut reduce = |terms: Terms, over: &[DimId]| {
            if along.is_some_and(|dim| over.contains(&dim)) {
                return KernelKind::Along(terms);
            }
            dims.sort_by_key(|dim| over.contains(dim));
            must_clear = planned.partial.is_none() && over.len() > 1;
            let destination = if planned.partial.is_some() {
                ONTO_PARTIALS
            } else if must_clear {
                ONTO_OUTPUT
            } else {
                AS_OUTPUT
            };
            KernelKind::Down { terms, destination }
        };
        let kind = match (planned.work, &node.op) {
            (Work::Copy, _) | (Work::Compute | Work::Product, Op::Rename { .. }) => {
                KernelKind::Copy
            }
            (Work::Accumulate(function), _) => {
                operands.insert(1, operands[0].clone());
                combiner = Op::Binary(function);
                KernelKind::Map { inner: None, op: &combiner, is_short }
            }
            (Work::Fused(_), Op::Reduce(..)) => KernelKind::AlongLogs,
            (Work::Fused(_), Op::Contract(..)) => KernelKind::AlongTriple,
            (Work::Fused(inner), op) => {
                KernelKind::Map { inner: Some(&graph[inner].op), op, is_short }
            }
            (_, op @ (Op::Unary(_) | Op::Binary(_) | Op::Select)) => {
                KernelKind::Map { inner: None, op, is_short }
            }
            (_, Op::Reduce(_, over)) => reduce(Terms::Elements(reduction), over),
            (_, Op::Contract(product, over)) => reduce(Terms::Products(*product), over),
            (_, Op::ToFloat) => KernelKind::ToFloat(planned.args[0].ty),
            (_, Op::ToIndex(dim) | Op::Size(dim)) => {
                counting = Some(Counting::Size(*dim));
                if node.ty == Ty::Index { KernelKind::ToIndex } else { KernelKind::Count(node.ty) }
            }
            (_, Op::Iota(dim)) => {
                counting = Some(positions_along(*dim));
                KernelKind::Count(node.ty)
            }
            (_, Op::Random(noise, _)) => {
                let numbering = node.dims.iter().map(|&dim| graph.numbering(dim));
                counting = Some(Counting::Elements(numbering.collect()));
                KernelKind::Random(*noise)
            }
            (_, Op::Gather(along)) => {
                if let Some((table, layout)) = table.zip(turned.as_ref()) {
                    operands[1] = self.turn(region, table, &operands[1], layout);
                    dims.sort_by_key(|&dim| dim == table.cells);
                }
                operands[1].looked_up = along;
                // Rows that share their indices are taken together.
                if whole.dim.is_some_and(|dim| operands[2].stride(dim) > 0) {
                    dims.sort_by_key(|&dim| {
                        operands[2].stride(dim) == 0
                            && self.plan.shapes.capacity[dim] >= LOOKUP_ROWS
                    });
                }
                KernelKind::Gather { indices: along.len() }
            }
            (_, Op::Scatter { .. }) => {
                must_clear =
                    planned.partial.is_none() && !matches!(planned.out.place, Place::Input(_));
                operands[0].looked_up = into;
                if planned.partial.is_some() {
                    dims.sort_by_key(|&dim| {
                        operands[0].layout.stride(dim) == 1 && operands[2].stride(dim) == 0
                    });
                }
                KernelKind::Scatter { indices: into.len(), into_partial: planned.partial.is_some() }
            }
            (
                _,
                Op::Const(_)
                | Op::Input(_)
                | Op::Placeholder(_)
                | Op::Compound(_)
                | Op::Carry(..)
                | Op::Affine(..)
                | Op::Matrix(..)
                | Op::Training
                | Op::External(..)
                | Op::Shift { .. }
                | Op::AddInto(_)
                | Op::Sealed
                | Op::Store(_),
            ) => {
                unreachable!("the planner leaves no {:?} to compute", node.op)
            }
        };

        let kind: KernelKind = match (kind, self.run_ends_for(planned)) {
            (KernelKind::Gather { .. } | KernelKind::Scatter { .. }, Some((rows, ends))) => {
                assert!(along == Some(rows), "sorted rows are looked up along their own dimension");
                counting = Some(positions_along(rows));
                operands.push(Access {
                    offset: ends,
                    operand: Operand::default(),
                    layout: &unmoved,
                    ..operands[2].clone()
                });
                operands[3].windows = &[];
                operands[3].share = None;
                if let KernelKind::Gather { .. } = kind {
                    KernelKind::GatherRuns
                } else {
                    KernelKind::ScatterRuns
                }
            }
            (KernelKind::Gather { .. }, _) if self.takes_vectors(&operands, 1, along, &dims) => {
                KernelKind::GatherVectors
            }
            (KernelKind::Scatter { into_partial: true, .. }, _)
                if self.takes_vectors(&operands, 0, along, &dims) =>
            {
                KernelKind::ScatterVectors
            }
            _ => kind,
        };

        if must_clear {
            let identity = View {
                place: Place::Const(reduction.identity()),
                start: 0,
                ty: Ty::Float,
                layout: Layout::default(),
                windows: Default::default(),
            };
            let in_view = |dim: &DimId| {
                Some(*dim) != along && (planned.loop_dims.has(*dim) || into.contains(dim))
            };
            let cleared: Vec<_> = planned.out.layout.dims().filter(in_view).map(Some).collect();
            let accesses =
                [Access { looked_up: &[], ..operands[0].clone() }, self.access(&identity)];
            let form = self.form(KernelKind::Copy, &accesses, along, &cleared);
            self.emit(region, KernelKind::Copy, &accesses, along, &cleared, form);
        }
        let dims: Vec<_> = dims.into_iter().map(Some).collect();
        let mut form = Form { counting, ..self.form(kind, &operands, along, &dims) };
        form.strides.chunk = if adds_runs { whole.chunk } else { 0 };
        let instruction = self.emit(region, kind, &operands, along, &dims, form);
        if let (KernelKind::Random(_), &Op::Random(_, stream)) = (kind, &node.op) {
            instruction.offsets[STREAM] = stream as usize;
        }
    }

    /// Makes the region a matrix product.
    fn load_product(
        &self,
        region: &mut Region,
        whole: &plan::Region,
        planned: &plan::Instruction,
        function: Binary,
        operands: &[Access],
    ) {
        let strides = |dim: DimId| [0, 1, 2].map(|operand| operands[operand].layout.stride(dim));
        let axes: Vec<Axis> = planned
            .loop_dims
            .iter()
            .map(|&dim| Axis { slot: slot(dim), strides: strides(dim) })
            .collect();
        let addresses = [0, 1, 2].map(|operand| operands[operand].offset);
        for (operand, access) in operands.iter().enumerate() {
            region.windows.extend(access.window(Moved::Special(operand)));
        }
        let kept = whole
            .packed
            .map(|(start, len)| self.address(self.packed, start, len).expose_provenance());
        let kernel = self.instruction_set.matrix_kernel(self.precision());
        let element_bytes = self.plan.target.bytes(1);
        let zero_wins = function == Binary::MulOrZero;
        let product = Product::new(addresses, &axes, zero_wins, kept, kernel, element_bytes);
        region.special = Some(Box::new(Special::Product(product)));
    }

    /// Adds a contraction as a block kernel, if one applies. `dims` come shortest first.
    fn emit_block(
        &self,
        region: &mut Region,
        product: Binary,
        over: &[DimId],
        operands: &mut [Access],
        along: Option<DimId>,
        dims: &[DimId],
    ) -> bool {
        let Some(tiled) = along else { return false };
        if operands[1].stride(tiled) == 0 {
            operands.swap(1, 2);
        }
        let longest =
            |wanted: &dyn Fn(DimId) -> bool| dims.iter().copied().rfind(|&dim| wanted(dim));
        let left = longest(&|dim| operands[2].stride(dim) == 0);
        let right = longest(&|dim| operands[1].stride(dim) == 0);
        let rows = longest(&|dim| over.contains(&dim));
        let capacity = &self.plan.shapes.capacity;
        let suits_panels = |out: &Access, rows: DimId, columns: DimId| {
            out.layout.stride(columns) == 1 && panel_saving(capacity[rows], capacity[columns]) > 0.0
        };
        let (kind, sides) = match (over.contains(&tiled), left, right) {
            (true, Some(rows), Some(columns)) if suits_panels(&operands[0], rows, columns) => {
                (KernelKind::AlongPanels(product), [left, right])
            }
            (true, Some(columns), Some(rows)) if suits_panels(&operands[0], rows, columns) => {
                operands.swap(1, 2);
                (KernelKind::AlongPanels(product), [right, left])
            }
            (true, Some(_), Some(_)) => (KernelKind::AlongBlock(product), [left, right]),
            (false, _, Some(_)) if over.len() == 1 && operands[2].stride(tiled) == 0 => {
                (KernelKind::DownBlock(product), [None, right])
            }
            _ => return false,
        };
        let mut order: Vec<Option<DimId>> = dims
            .iter()
            .map(|&dim| Some(dim))
            .filter(|dim| !sides.contains(dim) && *dim != rows)
            .collect();
        order.push(rows);
        let mut form = self.form(kind, operands, along, &order);
        form.sides = sides.map(|side| side.map_or(UNIT, slot));
        form.strides.sides = sides.map(|side| strides_along(operands, side));
        self.emit(region, kind, operands, along, &order, form);
        true
    }

    /// The form of a kernel that runs along `along`, with the last of `dims` as its rows.
    fn form(
        &self,
        kind: KernelKind,
        accesses: &[Access],
        along: Option<DimId>,
        dims: &[Option<DimId>],
    ) -> Form {
        let strides_of = |dim: Option<DimId>| strides_along(accesses, dim);
        let mut strides = Strides {
            row: strides_of(dims.last().copied().flatten()),
            position: strides_of(along),
            ..Strides::default()
        };
        let mut operands = [Operand::default(); OPERANDS];
        for (operand, access) in accesses.iter().enumerate() {
            let advance = if matches!(access.operand.base, Base::Scratch) {
                0
            } else {
                strides.position[operand]
            };
            operands[operand] = Operand { advance, ..access.operand };
            for (lookup, &dim) in strides.lookup.iter_mut().zip(access.looked_up) {
                *lookup = (
                    access.layout.stride(dim) * access.element_bytes,
                    self.plan.shapes.capacity[dim].saturating_sub(1),
                );
            }
        }
        let outer = &dims[..dims.len().saturating_sub(1)];
        Form {
            operands,
            strides,
            sides: [UNIT; 2],
            outer: outer.iter().flatten().map(|&dim| (slot(dim), strides_of(Some(dim)))).collect(),
            counting: None,
            is_short: matches!(kind, KernelKind::Map { is_short: true, .. }),
        }
    }

    /// Adds a kernel, with a `form` that was made for the same arguments.
    fn emit<'r>(
        &self,
        region: &'r mut Region,
        kind: KernelKind,
        accesses: &[Access],
        along: Option<DimId>,
        dims: &[Option<DimId>],
        form: Form,
    ) -> &'r mut Instruction {
        let mut offsets = [0; OPERANDS];
        let mut scalars = 0;
        for (operand, access) in accesses.iter().enumerate() {
            offsets[operand] = access.offset;
            region.windows.extend(
                access.window(Moved::Operand { instruction: region.instructions.len(), operand }),
            );
            // Where no dimension is tiled, every value is a padded row, and is treated as one.
            if operand > 0 && along.is_some() && form.strides.position[operand] == 0 {
                scalars |= 1 << (operand - 1);
            }
        }
        // A vector would run past the end of a narrow row, and into the next.
        let is_narrow = along.is_some_and(|dim| self.plan.shapes.is_narrow(dim));
        let instruction_set =
            if is_narrow { InstructionSet::scalar() } else { self.instruction_set };
        region.instructions.push(Instruction {
            kernel: instruction_set.kernel(self.precision(), kind, scalars),
            offsets,
            form: self.shared(form),
            rows: dims.last().copied().flatten().map_or(UNIT, slot) as u32,
            planned: region.planned as u32,
        });
        region.instructions.last_mut().expect("one was just added")
    }

    /// The one copy of `form` that the plan's instructions share.
    fn shared(&self, form: Form) -> Arc<Form> {
        let mut forms = self.forms.borrow_mut();
        if let Some(known) = forms.get(&form) {
            return known.clone();
        }
        let new = Arc::new(form);
        forms.insert(new.clone());
        new
    }
}

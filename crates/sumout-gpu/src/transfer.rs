//! Values as the bytes that go to a device and come from it. Only the cells that are in use travel.

use sumout_ir::{DimId, Precision, Sizes, Ty, for_each_offset};
use sumout_plan::{Layout, Source, cell_bytes};

use crate::device::Device;
use crate::driver::Driver;
use crate::emit::Span;

/// A gap of fewer cells is sent along, which is quicker than starting another transfer.
const SHORTEST_GAP: usize = 4096;

/// A value on the device.
#[derive(Clone)]
pub struct Stored {
    pub span: Span,
    pub layout: Layout,
    pub ty: Ty,
}

/// The cells of a value that are in use, as a transfer has them: some runs, end to end.
pub struct Packed {
    pub runs: Vec<Span>,
    /// Where the elements lie among those cells.
    layout: Layout,
    ty: Ty,
}

impl Stored {
    pub fn packed(&self, sizes: &Sizes) -> Packed {
        let mut layout: Layout = self.layout.clone();
        let mut run_len: usize = usize::from(layout.dims().all(|dim| sizes[dim] > 0));
        let mut outer: usize = layout.axes.len();
        for &(dim, stride) in layout.axes.iter().rev() {
            if run_len == 0 || (sizes[dim] > 1 && stride >= run_len + SHORTEST_GAP) {
                break;
            }
            run_len += (sizes[dim] - 1) * stride;
            outer -= 1;
        }
        let apart: Vec<DimId> = layout.dims().take(outer).collect();
        let mut runs: Vec<Span> = Vec::new();
        for_each_offset(&apart, sizes, &|dim| layout.stride(dim), self.span.start, &mut |start| {
            runs.push(Span { start, len: run_len, ..self.span });
        });
        layout.len = run_len;
        for (dim, stride) in layout.axes[..outer].iter_mut().rev() {
            *stride = layout.len;
            layout.len *= sizes[*dim];
        }
        Packed { runs, layout, ty: self.ty }
    }
}

pub fn encode(number: f64, ty: Ty, precision: Precision, cell: &mut [u8]) {
    let bits: u64 = match (ty, precision) {
        (Ty::Index, _) => number as u64,
        (_, Precision::F32) => (number as f32).to_bits().into(),
        (_, Precision::F64) => number.to_bits(),
    };
    cell.copy_from_slice(&bits.to_le_bytes()[..cell.len()]);
}

/// Cell `at` of `bytes`.
pub fn decode(bytes: &[u8], at: usize, ty: Ty, precision: Precision) -> f64 {
    let width: usize = cell_bytes(precision);
    // A failed device gives all ones, and the host may look such an index up before it hears of
    // that.
    if ty == Ty::Index && bytes[at * width..][..width].iter().all(|&byte| byte == u8::MAX) {
        return 0.0;
    }
    match (precision, ty) {
        (Precision::F32, Ty::Index) => u32::from_le_bytes(bytes.as_chunks().0[at]).into(),
        (Precision::F32, _) => f32::from_le_bytes(bytes.as_chunks().0[at]).into(),
        (Precision::F64, Ty::Index) => u64::from_le_bytes(bytes.as_chunks().0[at]) as f64,
        (Precision::F64, _) => f64::from_le_bytes(bytes.as_chunks().0[at]),
    }
}

impl Packed {
    pub fn bytes(&self, precision: Precision) -> usize {
        self.layout.len * cell_bytes(precision)
    }

    /// Sends the elements of `source`, which come in row-major `order`.
    pub fn send<D: Driver>(
        &self,
        device: &Device<D>,
        precision: Precision,
        order: &[DimId],
        sizes: &Sizes,
        source: Source,
    ) {
        if self.layout.len == 0 {
            return;
        }
        let width: usize = cell_bytes(precision);
        let mut bytes: Vec<u8> = vec![0; self.bytes(precision)];
        let mut next: usize = 0;
        for_each_offset(order, sizes, &|dim| self.layout.stride(dim), 0, &mut |at| {
            encode(source(next), self.ty, precision, &mut bytes[at * width..][..width]);
            next += 1;
        });
        for (&run, part) in self.runs.iter().zip(bytes.chunks(self.runs[0].len * width)) {
            device.upload(run, part);
        }
    }

    /// Visits the elements in row-major `order`, given the `bytes` of its runs.
    pub fn visit(
        &self,
        bytes: &[u8],
        precision: Precision,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    ) {
        for_each_offset(order, sizes, &|dim| self.layout.stride(dim), 0, &mut |at| {
            visit(decode(bytes, at, self.ty, precision))
        });
    }
}

//! Conditions on dimensions that only the data can settle.

use sumout_ir::{Binary, Dims, Ty};

use crate::recorded::{Check, Site, SiteKind};
use crate::tracer::{Entry, attempt, make};
use crate::{Dim, Value};

/// Up to here f32 holds every whole number.
pub(crate) const EXACT_IN_F32: usize = 1 << f32::MANTISSA_DIGITS;

impl Dim {
    /// Makes a fit refuse to go on unless `holds`, with the message "its `what` is `value`, but
    /// must be `requirement`". The check belongs to a factor of 0 with the dimension's name, so
    /// that it is tested and reported as a site's checks are.
    #[track_caller]
    pub(crate) fn require(self, what: &'static str, value: Value, holds: Value, requirement: &str) {
        attempt(|tracer| {
            let dim = tracer.dim(self)?;
            let value = tracer.number(value)?.node;
            let holds = tracer.condition(holds)?.node;
            let line = tracer.line();
            let graph = &mut tracer.record.graph;
            if graph.as_constant(holds) == Some(1.0) || tracer.requirements.contains(&holds) {
                return Ok(());
            }
            tracer.requirements.insert(holds);
            let zero = graph.constant(0.0);
            let scale = graph.constant(1.0);
            let inside = graph.typed_constant(1.0, Ty::Bool);
            tracer.record.model.push(Site {
                name: graph.dim_name(dim).into(),
                line,
                kind: SiteKind::Factor,
                family: "",
                value: zero,
                draw: None,
                completion: None,
                conditional: None,
                normal: None,
                gaussian: None,
                exponential: None,
                is_scored: false,
                plates: Vec::new(),
                event: Vec::new(),
                joint: Dims::default(),
                log_density: zero,
                inside,
                inside_by_number: inside,
                support: String::new(),
                is_continuous: true,
                masks: Vec::new(),
                scale,
                checks: vec![Check {
                    name: what,
                    value,
                    holds,
                    requirement: requirement.into(),
                    shows: false,
                }],
                doubts: Vec::new(),
            });
            Ok(())
        });
    }

    /// Scans and slices compute with positions as numbers, which f32 holds exactly only up to
    /// 2²⁴.
    #[track_caller]
    pub(crate) fn require_exact_positions(self) {
        let most = EXACT_IN_F32 as f64;
        let size = self.size();
        self.require("size", size, size.lt(most), &format!("below {most} to be scanned or sliced"));
    }

    /// An index that is computed or compared passes through a number, so the program's precision
    /// must tell all positions apart.
    #[track_caller]
    pub(crate) fn require_exact_indices(self) {
        if self.fixed_size().is_some_and(|size| size <= EXACT_IN_F32) {
            return;
        }
        let size = self.size();
        let is_exact = make(|tracer| {
            let size = tracer.number(size)?.node;
            let graph = &mut tracer.record.graph;
            // Sealed, so that the device adds in its own precision and nothing is folded in f64.
            let size = graph.seal(size);
            let larger = graph.with_number(Binary::Add, size, 0.5);
            let keeps_halves = graph.binary(Binary::Less, size, larger);
            let is_small = graph.with_number(Binary::LessOrEqual, size, EXACT_IN_F32 as f64);
            Ok(Entry::new(graph.binary(Binary::Or, is_small, keeps_halves), Dims::default()))
        });
        let requirement = format!(
            "at most {EXACT_IN_F32} to compute or compare indices along it, unless the precision \
             is `Precision::F64`"
        );
        self.require("size", size, is_exact, &requirement);
    }

    /// Notes that the model joins neighbours along this dimension, which a minibatch of shuffled
    /// rows does not have.
    #[track_caller]
    pub(crate) fn require_order(self) {
        attempt(|tracer| {
            let dim = tracer.dim(self)?;
            let line = tracer.line();
            let record = &mut tracer.record;
            let is_new = record.joined_batches.iter().all(|&(known, _)| known != dim);
            // A guide that joins unrelated rows is only a poor guide.
            if is_new && !tracer.in_guide && record.subsamples.contains_key(&dim) {
                record.joined_batches.push((dim, line));
            }
            Ok(())
        });
    }
}

//! Conditions on dimensions that only the data can settle.

use sumout_ir::Ty;

use crate::recorded::{Check, Site, SiteKind};
use crate::tracer::attempt;
use crate::{Dim, Value};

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
                normal: None,
                exponential: None,
                is_scored: false,
                plates: Vec::new(),
                event: Vec::new(),
                log_density: zero,
                inside,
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
            });
            Ok(())
        });
    }

    /// Scans and slices compute with positions as numbers, which f32 holds exactly only up to
    /// 2²⁴.
    #[track_caller]
    pub(crate) fn require_exact_positions(self) {
        let most = f64::from(1 << f32::MANTISSA_DIGITS);
        let size = self.size();
        self.require("size", size, size.lt(most), &format!("below {most} to be scanned or sliced"));
    }
}

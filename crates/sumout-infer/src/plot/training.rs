//! Pictures of a fit: its loss, its gradients and its memory.

use std::path::Path;

use sumout_model::Result;
use sumout_plan::text::amount;

use super::chart::{Curve, MOST_NAMED_CURVES, Panel, Scale, write};
use crate::{Fit, History};

const MOST_MOMENTS: usize = 500;
/// Norms are noisy, so neighbouring ones are averaged into this many points.
const MOST_NORMS: usize = 128;

impl History {
    /// Writes an SVG of the loss over the whole run, beside its second half. It needs the feature `plots`.
    pub fn plot_loss(&self, path: impl AsRef<Path>) -> Result<()> {
        let whole = Curve::line(
            "",
            self.steps().iter().map(|&step| step as f64).zip(self.losses().iter().copied()),
        );
        let late = Curve::line("", whole.points[whole.points.len() / 2..].to_vec());
        let panel = |(title, curve): (&str, Curve)| Panel {
            title: title.into(),
            x_title: "step",
            curves: vec![curve],
            ..Panel::default()
        };
        write(path.as_ref(), &[("Loss", whole), ("Its second half", late)].map(panel), 2, 420)
    }

    /// Writes an SVG of the gradient norms of the eight parameters whose last ones are largest. It needs the
    /// feature `plots`.
    pub fn plot_gradient_norms(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut all: Vec<(&str, &[f64])> = self.gradient_norms().collect();
        all.sort_by(|a, b| {
            b.1.last().partial_cmp(&a.1.last()).unwrap_or(std::cmp::Ordering::Equal)
        });
        let left_out = if all.len() > MOST_NAMED_CURVES {
            format!(": the largest {MOST_NAMED_CURVES} of {}", all.len())
        } else {
            String::new()
        };
        let width = self.steps().len().div_ceil(MOST_NORMS).max(1);
        let smoothed = |(name, norms): (&str, &[f64])| {
            let mean = |(steps, norms): (&[u64], &[f64])| {
                (
                    steps[steps.len() / 2] as f64,
                    (norms.iter().sum::<f64>() / norms.len() as f64).log10(),
                )
            };
            Curve::line(name, self.steps().chunks(width).zip(norms.chunks(width)).map(mean))
        };
        let curves = all.into_iter().take(MOST_NAMED_CURVES).map(smoothed).collect();
        write(
            path.as_ref(),
            &[Panel {
                title: format!("Gradient norms{left_out}"),
                x_title: "step",
                scale: Scale::Logarithmic,
                curves,
            }],
            1,
            520,
        )
    }
}

impl Fit {
    /// Writes an SVG of the memory that is live through one step, at the fit's capacity. It needs the feature
    /// `plots`.
    pub fn plot_memory(&self, path: impl AsRef<Path>) -> Result<()> {
        let plan = self.session.schedule();
        let live = plan.live_bytes();
        let held = plan.peak_bytes() - plan.work_bytes();
        let width = live.len().div_ceil(MOST_MOMENTS).max(1);
        let fullest: Vec<&[usize; 2]> = live
            .chunks(width)
            .filter_map(|run| run.iter().max_by_key(|[saved, scratch]| saved + scratch))
            .collect();
        let stairs = |bytes: &dyn Fn(&[usize; 2]) -> usize| {
            let ends = |(at, live): (usize, &&[usize; 2])| {
                [at, at + 1].map(|end| ((end * width) as f64, bytes(live) as f64))
            };
            fullest.iter().enumerate().flat_map(ends).collect::<Vec<_>>()
        };
        let curves = vec![
            Curve::area("scratch", stairs(&|[saved, scratch]| held + saved + scratch)),
            Curve::area("saved for the adjoint", stairs(&|[saved, _]| held + saved)),
            Curve::area("data, parameters and optimiser", stairs(&|_| held)),
            Curve::line("reserved, with tiles and partial sums", stairs(&|_| plan.peak_bytes())),
        ];
        let largest = self.memory().buffers.first().map(|buffer| {
            format!("; the largest buffer is {} for {}", amount(buffer.bytes), buffer.site)
        });
        let title = format!("Live memory through a step{}", largest.unwrap_or_default());
        write(
            path.as_ref(),
            &[Panel { title, x_title: "fused loop", scale: Scale::Bytes, curves }],
            1,
            520,
        )
    }
}

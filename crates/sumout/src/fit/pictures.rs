//! Pictures of a fit: its loss, its gradients and its memory.

use std::cmp::Ordering;
use std::path::Path;

use sumout_model::Result;
use sumout_plan::text::amount;

use super::history::History;
use super::state::Fit;
use crate::pictures::{Curve, MOST_NAMED_CURVES, Panel, Scale, write};

const MOST_STAIRS: usize = 500;
/// Norms are noisy, so neighbouring ones are averaged into this many points.
const MOST_NORMS: usize = 128;

impl History {
    /// Writes an SVG of the loss over the whole run, beside its second half. It needs the feature
    /// `plots`.
    pub fn plot_loss(&self, path: impl AsRef<Path>) -> Result<()> {
        let steps = self.steps().iter().map(|&step| step as f64);
        let whole = Curve::line("", steps.zip(self.losses().iter().copied()));
        let late = Curve::line("", whole.points[whole.points.len() / 2..].to_vec());
        let panel = |title: &str, curve: Curve| Panel {
            title: title.into(),
            x_title: "step".into(),
            curves: vec![curve],
            ..Panel::default()
        };
        write(path.as_ref(), &[panel("Loss", whole), panel("Its second half", late)], 2, 420)
    }

    /// Writes an SVG of the gradient norms of the eight parameters whose last ones are largest. It
    /// needs the feature `plots`.
    pub fn plot_gradient_norms(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut all: Vec<(&str, &[f64])> = self.gradient_norms().collect();
        all.sort_by(|(_, a), (_, b)| b.last().partial_cmp(&a.last()).unwrap_or(Ordering::Equal));
        let mut title = String::from("Gradient norms");
        if all.len() > MOST_NAMED_CURVES {
            title += &format!(": the largest {MOST_NAMED_CURVES} of {}", all.len());
        }
        all.truncate(MOST_NAMED_CURVES);
        let curves = all.into_iter().map(|(name, norms)| self.smoothed(name, norms)).collect();
        let panel = Panel {
            title,
            x_title: "step".into(),
            scale: Scale::Logarithmic,
            curves,
            ..Panel::default()
        };
        write(path.as_ref(), &[panel], 1, 520)
    }

    fn smoothed(&self, name: &str, norms: &[f64]) -> Curve {
        let width = self.steps().len().div_ceil(MOST_NORMS).max(1);
        let points = self.steps().chunks(width).zip(norms.chunks(width)).map(|(steps, norms)| {
            let mean = norms.iter().sum::<f64>() / norms.len() as f64;
            (steps[steps.len() / 2] as f64, mean.log10())
        });
        Curve::line(name, points)
    }
}

impl Fit {
    /// Writes an SVG of the memory that is live through one step, at the fit's capacity. It needs
    /// the feature `plots`.
    pub fn plot_memory(&self, path: impl AsRef<Path>) -> Result<()> {
        let plan = self.runtime.plan();
        let live = plan.live_bytes();
        let held = plan.peak_bytes() - plan.work_bytes();
        // A long plan shows the fullest of each few regions, so that no peak is lost.
        let width = live.len().div_ceil(MOST_STAIRS).max(1);
        let fullest: Vec<[usize; 2]> = live
            .chunks(width)
            .filter_map(|run| run.iter().copied().max_by_key(|[saved, scratch]| saved + scratch))
            .collect();
        let stairs = |bytes: &dyn Fn([usize; 2]) -> usize| {
            let mut points = Vec::new();
            for (at, &live) in fullest.iter().enumerate() {
                let height = bytes(live) as f64;
                points.push(((at * width) as f64, height));
                points.push((((at + 1) * width) as f64, height));
            }
            points
        };
        let curves = vec![
            Curve::area("scratch", stairs(&|[saved, scratch]| held + saved + scratch)),
            Curve::area("saved for the adjoint", stairs(&|[saved, _]| held + saved)),
            Curve::area("data, parameters and optimiser", stairs(&|_| held)),
            Curve::line("reserved, with tiles and partial sums", stairs(&|_| plan.peak_bytes())),
        ];
        let mut title = String::from("Live memory through a step");
        if let Some(largest) = self.memory().buffers.first() {
            let bytes = amount(largest.bytes);
            title += &format!("; the largest buffer is {bytes} for {}", largest.site);
        }
        let panel = Panel {
            title,
            x_title: "fused loop".into(),
            scale: Scale::Bytes,
            curves,
            ..Panel::default()
        };
        write(path.as_ref(), &[panel], 1, 520)
    }
}

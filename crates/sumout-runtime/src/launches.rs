//! The launches that a program would take on a card that is only described.

use sumout_ir::{Graph, Sizes};
use sumout_model::Result;
use sumout_plan::{Card, LaunchReport};

use crate::resources::Resources;
use crate::versions::Phases;

/// Those of all the phases of a program at `sizes`. No device is opened.
#[cfg(any(feature = "wgpu", feature = "cuda"))]
pub fn forecast_launches(
    graph: &Graph,
    versions: &[Phases],
    resources: &Resources,
    card: &Card,
    sizes: &Sizes,
) -> Result<LaunchReport> {
    let refusal = |cause: String| resources.device.error(cause);
    let target = sumout_gpu::described(card, resources.precision).map_err(refusal)?;
    let versions: Vec<Phases> = versions.to_vec();
    let schedules =
        crate::schedules::Schedules::new(graph, versions, resources, target, sizes, &|_| false)?;
    sumout_gpu::report(card, schedules.plan()).map_err(crate::budget::load_failed)
}

/// A build without the GPU executor has no schedule to report.
#[cfg(not(any(feature = "wgpu", feature = "cuda")))]
pub fn forecast_launches(
    _: &Graph,
    _: &[Phases],
    resources: &Resources,
    _: &Card,
    _: &Sizes,
) -> Result<LaunchReport> {
    Err(resources.device.error("this build lacks it; enable the feature `cuda` of sumout"))
}

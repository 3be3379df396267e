//! A schedule as text, for reports and snapshots.

use sumout_ir::DimId;

use super::context::{Context, cells};
use super::launch::{Job, JobKind, Kernel};

fn job(context: &Context, job: &Job) -> String {
    let names = |dims: &[DimId]| context.graph().dim_names(dims);
    let work: String = match &job.kind {
        JobKind::Pass(pass) => {
            let division: String = match &pass.team {
                Some(team) => format!("in teams of {}", team.size),
                None if pass.takes_quads => "alone, by fours".into(),
                None if pass.outer.is_empty() => "alone".into(),
                None => format!("alone, across [{}]", names(&pass.outer)),
            };
            format!("pass [{}] {division}", names(pass.dim.as_slice()))
        }
        JobKind::Product(product) => {
            let sides: [usize; 4] = product.axes.each_ref().map(|axes| cells(axes));
            let [rows, columns] = product.tiling.sides();
            format!("product {sides:?} by {rows} × {columns} in {} parts", product.tiling.parts)
        }
        JobKind::Clear(_, axes) => format!("clear {}", cells(axes)),
        JobKind::Finish(finish) => format!("finish {} by {}", finish.len, finish.helpers),
        JobKind::Scan(scan) => format!("scan [{}]", names(&[scan.time.dim])),
    };
    let after: &str = if job.epilogue().is_some() { " with an epilogue" } else { "" };
    format!("{work}{after} ({})", job.groups)
}

/// One line, with `|` between the jobs of a stage and `;` between stages.
pub fn kernel(context: &Context, kernel: &Kernel) -> String {
    let kind: String = match kernel {
        Kernel::Concurrent(_) => "concurrent".into(),
        Kernel::Serial(_) => "serial".into(),
        Kernel::Persistent(own) => format!("persistent, {} wide", own.width),
    };
    let stage =
        |jobs: &Vec<Job>| Vec::from_iter(jobs.iter().map(|own| job(context, own))).join(" | ");
    format!("{kind}: {}", Vec::from_iter(kernel.stages().iter().map(stage)).join("; "))
}

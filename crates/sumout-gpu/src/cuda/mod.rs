//! NVIDIA's cards. CubeCL writes each kernel as CUDA C++, and the rest goes straight to NVIDIA's
//! driver: CubeCL's own runtime has no graphs, panics when memory runs out, and lets the compiler
//! round one expression differently in two kernels.

mod card;
pub mod compile;
mod disk;
mod driver;
mod queue;
mod replay;

use sumout_ir::Precision;
use sumout_plan::{Executor, Hardware, Target, TargetKind};

use self::card::Card;
use self::driver::Cuda;
use crate::executor::Gpu;

/// An executor on an NVIDIA GPU, or the reason why there is none.
pub fn open(number: usize, precision: Precision) -> Result<Box<dyn Executor>, String> {
    let card: &'static Card = Card::numbered(number)?;
    let cannot_open = |cause: String| format!("it cannot be opened: {cause}; use the device `cpu`");
    let hardware: Hardware = card.hardware().map_err(cannot_open)?;
    let target: Target = Target { precision, kind: TargetKind::Gpu(hardware) };
    let driver: Cuda = Cuda::new(card, target.bytes(1)).map_err(cannot_open)?;
    Ok(Box::new(Gpu::new(driver, target)))
}

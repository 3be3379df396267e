//! Network layers for models and guides, with PyTorch's parameter names, layouts and
//! initialisation.
//!
//! A layer is a name and some dimensions. It declares its parameters when it is applied, so
//! applying one twice, or in both model and guide, shares them. Other dimensions of its input pass
//! through.

mod affine;
mod attention;
mod axes;
mod batch_norm;
mod convolution;
mod dropout;
mod feedforward;
mod patches;
mod pool;
mod recurrent;
mod sizes;
mod window;

pub use attention::Attention;
pub use axes::Axes;
pub use batch_norm::BatchNorm;
pub use convolution::{Conv, ConvTranspose};
pub use dropout::Dropout;
pub use feedforward::{Embedding, LayerNorm, Linear, Mlp};
pub use pool::Pool;
pub use recurrent::{Gru, Lstm};

//! Network layers for models and guides, with PyTorch's parameter names, layouts and
//! initialisation.
//!
//! A layer is a name and some dimensions. It declares its parameters when it is applied, so
//! applying one twice, or in both model and guide, shares them. Other dimensions of its input pass
//! through.

mod affine;
mod feedforward;
mod recurrent;

pub use feedforward::{Embedding, LayerNorm, Linear, Mlp};
pub use recurrent::{Gru, Lstm};

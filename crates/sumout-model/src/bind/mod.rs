//! Binding: matches data to the inputs of a record. It works out the sizes that the model leaves
//! open, turns labels into positions, and checks every element.
//!
//! ```text
//! before   x over (rows .., features 2); the data have 6 numbers for x
//! after    rows = 3, and the 6 numbers, ready to be written to x's input
//! ```

mod describe;
mod elements;
mod forms;
mod held;
mod needs;
mod order;
mod resolution;
mod sizes;
mod spelling;

pub use self::describe::{position, shape};
pub use self::elements::{Binding, Elements};
pub use self::needs::Needs;
pub(crate) use self::needs::PRESENT;
pub use self::resolution::{beyond_f32, step_of_f32};
pub use self::sizes::sizes;

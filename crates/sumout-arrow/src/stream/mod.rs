//! A table's rows a batch at a time, in bounded memory.
//!
//! For each pass, the row groups are shuffled and laid end to end, and that line is cut into *lanes*.
//! A *window* takes the next rows of every lane and deals them out at random to its batches. One
//! window is decoded while the fit takes the one before.
//!
//! ```text
//! lane 0   ▓▓░░..     ▓ window 0 → batches 0, 1, 2
//! lane 1   ▓▓░░..     ░ window 1 → batches 3, 4, 5
//! ```
//!
//! A batch follows from its number alone, so a fit can resume at any.

mod dealing;
mod lanes;
mod layout;
mod rows;
mod table;
mod windows;

pub use table::Table;
pub use windows::Windows;

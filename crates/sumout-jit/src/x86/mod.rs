//! From a scalar program to x86-64 code with AVX2 and FMA. A lane of the program is a lane of a
//! vector register, and an offset is a general register.
//!
//! | File | Decides |
//! |---|---|
//! | `listing.rs` | Which lines are needed, and where each value is used |
//! | `registers.rs` | Which value is in which register, and which wait in the frame |
//! | `generator/` | The instructions of each line |
//! | `assembler.rs` | Their bytes |

mod assembler;
mod generator;
mod listing;
mod registers;

use sumout_ssa::Program;

pub use assembler::VECTOR_BYTES;

/// A function that needs more of the stack is left to the interpreter.
const LARGEST_FRAME: usize = 128 << 10;

/// A function of one address, by the System V convention. It runs at any multiple of
/// [`VECTOR_BYTES`].
pub struct Function {
    /// Its constants, and then its code.
    pub bytes: Vec<u8>,
    /// Where the code starts.
    pub entry: usize,
}

/// The code of `program`, unless that needs too large a frame.
pub fn assemble(program: &Program) -> Option<Function> {
    let listing: listing::Listing = listing::Listing::new(program);
    let (assembler, frame_bytes) = generator::generate(&listing);
    if frame_bytes > LARGEST_FRAME {
        return None;
    }
    let entry: usize = assembler.constant_bytes();
    Some(Function { bytes: assembler.finish(frame_bytes), entry })
}

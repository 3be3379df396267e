//! How a launch passes its arguments: as one structure, which follows the bindings.

use cubecl::Info;
use cubecl::prelude::StorageType;
use sumout_ssa::{Argument, Kind, Program};

use super::translate::Types;
use crate::driver::Arguments;

/// One argument in that structure.
struct Field {
    argument: Argument,
    kind: Kind,
    /// In bytes.
    offset: usize,
}

/// What a launch must supply.
pub struct Signature {
    #[cfg(feature = "cuda")]
    pub width: u32,
    /// Only CUDA is told this at the launch.
    #[cfg(feature = "cuda")]
    pub shared_bytes: u32,
    is_f64: bool,
    fields: Vec<Field>,
    /// The length of the structure, in words of 64 bits.
    pub len: usize,
}

impl Signature {
    /// CubeCL gathers the arguments of each type in an array, in their order.
    pub(super) fn new(program: &Program, info: &Info) -> Self {
        let mut fields: Vec<Field> = Vec::new();
        for array in &info.scalars {
            let has_its_type = |kind: Kind| StorageType::from(program.element(kind)) == array.ty;
            let own = program.arguments.iter().filter(|&&(_, kind)| has_its_type(kind));
            for (at, &(argument, kind)) in own.enumerate() {
                fields.push(Field { argument, kind, offset: array.offset + at * array.ty.size() });
            }
        }
        assert_eq!(fields.len(), program.arguments.len(), "each argument has a field");
        Self {
            #[cfg(feature = "cuda")]
            width: program.width as u32,
            #[cfg(feature = "cuda")]
            shared_bytes: 0,
            is_f64: program.is_f64,
            fields,
            len: info.dynamic_meta_offset.div_ceil(size_of::<u64>()),
        }
    }

    /// Appends the structure to `words`.
    pub fn pack(&self, arguments: Arguments, words: &mut Vec<u64>) {
        let first: usize = words.len();
        words.resize(first + self.len, 0);
        for &Field { argument, kind, offset } in &self.fields {
            let value: f64 = arguments(argument);
            let bits: u64 = match (kind, self.is_f64) {
                (Kind::Float, true) => value.to_bits(),
                (Kind::Float, false) => (value as f32).to_bits().into(),
                _ => (value as u32).into(),
            };
            words[first + offset / 8] |= bits << (offset % 8 * 8);
        }
    }
}

//! Recurrences over the positions of a dimension, for the library's own algorithms.

use crate::{Dim, Value};

/// Up to this size a recurrence is written out, which lets it run inside a scan.
const UNROLLED: usize = 8;

impl Dim {
    /// The state after `step` has taken each position in turn. `start` must have all its
    /// dimensions.
    pub(crate) fn fold(
        self,
        backwards: bool,
        start: Value,
        step: impl Fn(Value, Value) -> Value,
    ) -> Value {
        if let Some(size) = self.fixed_size().filter(|&size| size <= UNROLLED) {
            let mut state = start;
            for turn in 0..size {
                let position = if backwards { size - 1 - turn } else { turn };
                state = step(state, self.index(position));
            }
            return state;
        }
        let turns = self.hidden_alias("turn").as_plate();
        let turns = if backwards { turns.reversed() } else { turns };
        turns.last(turns.scan(start, |state| step(state, turns.into())))
    }
}

//! Inputs that the data have in a form which the model cannot take.

use super::needs::Needs;
use crate::compressed::{VALUES, matrix_of};
use crate::{ErrorKind, NewError, Outline, Result, new_error};

/// The error for a stream along `plate`, where all the rows are needed at once.
pub(super) fn stream_refused(plate: &str) -> NewError {
    let message: &str = "its rows are a stream, which only `build`, `fit`, `resume`, the forecasts \
                         of `Svi` and `write_rows` take; `read` the rows into memory";
    new_error(ErrorKind::InvalidInput, message).site(plate)
}

impl Needs<'_, '_> {
    pub(super) fn check_forms(&self, outline: &Outline) -> Result<()> {
        if let Some((plate, _)) = &outline.streamed
            && self.record.streamed.is_none()
        {
            self.record.plate_called(plate)?;
            return stream_refused(plate).fail();
        }
        for input in self.record.inputs.iter().filter(|input| input.constant.is_none()) {
            let source: &str = self.source(input);
            let has_entries = || {
                !outline.row_lengths.is_empty()
                    && outline.lengths.contains_key(&format!("{source}{VALUES}"))
            };
            let message: &str = match (outline.faults.get(source), matrix_of(source)) {
                (Some(fault), _) => fault,
                (None, Some(matrix)) if outline.lengths.contains_key(matrix) => {
                    "the model declares it as sparse; give it as a `Column::sparse`"
                }
                (None, None) if has_entries() => {
                    "the data have it as a sparse matrix; declare it with `sparse`"
                }
                _ => continue,
            };
            let error: NewError = new_error(ErrorKind::InvalidInput, message);
            return error.site(self.record.source_of(input)).at(input.line).fail();
        }
        Ok(())
    }
}

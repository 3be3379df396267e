//! Inputs that the model does not declare. They are ignored, unless they look like a mistake.

use super::needs::Needs;
use crate::names::nearest;
use crate::recorded::Input;
use crate::{Outline, Result, Warning, WarningKind, new_warning, unknown_name};

impl Needs<'_, '_> {
    /// Refuses new data none of whose inputs would be used, and warns of a name that is near to one
    /// that the data leave out.
    pub(super) fn check_names(&self, outline: &Outline, warnings: &mut Vec<Warning>) -> Result<()> {
        let undeclared = self.undeclared(outline);
        if undeclared.is_empty() {
            return Ok(());
        }
        let is_left_out =
            |input: &&Input| input.constant.is_none() && !self.is_given(input, outline);
        let left_out: Vec<&str> =
            self.record.inputs.iter().filter(is_left_out).map(|input| self.source(input)).collect();
        let mut suspect = None;
        for &name in &undeclared {
            let Some(meant) = nearest(name, left_out.iter().copied()) else { continue };
            suspect.get_or_insert(name);
            let message = format!(
                "the model has no input of this name, so it is ignored; did you mean `{meant}`, \
                 which these data leave out?"
            );
            warnings.push(new_warning(WarningKind::Ignored, name, message));
        }

        let is_all_ignored = undeclared.len() == outline.lengths.len() && !left_out.is_empty();
        let says_more = !outline.sizes.is_empty() || !outline.labels.is_empty();
        if self.previous.is_some() && is_all_ignored && (suspect.is_some() || !says_more) {
            let name = suspect.unwrap_or(undeclared[0]);
            return unknown_name(name, "input of the model", left_out.into_iter()).fail();
        }
        Ok(())
    }
}

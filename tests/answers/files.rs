//! Saving, resuming and failing, within the budget.

//! Models that are easy to misread.

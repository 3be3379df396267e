//! Runs the code in the README and the book as tests.

#![cfg(doctest)]

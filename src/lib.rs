//! Runs the code in the README and the book as tests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    getting_started: "../book/src/getting-started.md",
    sequences: "../book/src/sequences.md",
    memory: "../book/src/memory.md",
    optimisers: "../book/src/optimisers.md",
    checkpoints: "../book/src/checkpoints.md",
}

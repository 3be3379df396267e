//! Runs the code in the README and the book as tests.

macro_rules! pages {
    ($($(#[$condition:meta])* $name:ident: $path:literal,)*) => {$(
        $(#[$condition])*
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    getting_started: "../book/src/getting-started.md",
    models: "../book/src/models.md",
    data: "../book/src/data.md",
    tables: "../book/src/tables.md",
    arviz: "../book/src/arviz.md",
    enumeration: "../book/src/enumeration.md",
    normals: "../book/src/normals.md",
    processes: "../book/src/processes.md",
    pictures: "../book/src/pictures.md",
    sequences: "../book/src/sequences.md",
    networks: "../book/src/networks.md",
    #[cfg(feature = "burn")]
    burn_modules: "../book/src/burn.md",
    operations: "../book/src/operations.md",
    memory: "../book/src/memory.md",
    fitting: "../book/src/fitting.md",
    optimisers: "../book/src/optimisers.md",
    distributions: "../book/src/distributions.md",
    censoring: "../book/src/censoring.md",
    own_distributions: "../book/src/own-distributions.md",
    guides: "../book/src/guides.md",
    minibatches: "../book/src/minibatches.md",
    #[cfg(feature = "arrow")]
    parquet: "../book/src/parquet.md",
    #[cfg(all(feature = "arrow", feature = "mpi"))]
    cluster: "../book/src/cluster.md",
    using_a_fit: "../book/src/using-a-fit.md",
    prediction: "../book/src/prediction.md",
    checkpoints: "../book/src/checkpoints.md",
    #[cfg(feature = "nuts")]
    sampling: "../book/src/sampling.md",
    criticism: "../book/src/criticism.md",
    errors: "../book/src/errors.md",
    devices: "../book/src/devices.md",
    performance: "../book/src/performance.md",
}

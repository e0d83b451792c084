//! Compiles and runs the samples in the manual as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../../README.md",
    architecture: "../architecture.md",
    choosing: "../choosing.md",
    durable: "../durable.md",
    java: "../java.md",
    operations: "../operations.md",
    performance: "../performance.md",
    plugins: "../plugins.md",
    scheduling: "../scheduling.md",
    tasks: "../tasks.md",
    testing: "../testing.md",
}

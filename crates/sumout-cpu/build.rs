//! Sets `optimised`. Kernels are fast only if all their parts are inlined, but in an unoptimised
//! build that gains little, and doubles the time that this crate takes to compile.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(optimised)");
    if std::env::var("OPT_LEVEL").as_deref() != Ok("0") {
        println!("cargo::rustc-cfg=optimised");
    }
}

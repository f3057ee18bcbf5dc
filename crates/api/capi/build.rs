//! Link options of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Without a name of its own, programs would record the path that they were linked with.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtenrace.so");
        // Worker threads may still be in the library's code when a program calls `dlclose`.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
        // A dependency may have a C interface of its own.
        println!("cargo::rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL");
    }
}

fn main() {
    // Slurm unloads its plugins, but Rust's runtime may have left thread destructors that point
    // into this one. Staying mapped keeps them from crashing the host.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}

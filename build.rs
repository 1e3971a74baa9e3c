fn main() {
    // Slurm unloads its plugins, but Rust's runtime may have left thread destructors that point
    // into this one. Staying mapped keeps them from crashing the host.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The unwinder is linked in, since loading libgcc_s would cost each hook and probe more than
    // its checks do.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    println!("cargo::rerun-if-changed=build.rs");
}

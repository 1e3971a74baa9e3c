fn main() {
    println!("cargo::rerun-if-changed=src/kernels.c");
    println!("cargo::rerun-if-changed=../../kernels/kernels.c");
    cc::Build::new()
        .file("src/kernels.c")
        .opt_level(2)
        .compile("kernels");
}

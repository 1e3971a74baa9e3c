fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "regenerate")]
    regenerate();
}

/// Lists only what every supported release declares alike, so any of their headers will do.
#[cfg(feature = "regenerate")]
fn regenerate() {
    use std::{env, path::PathBuf};

    println!("cargo::rerun-if-env-changed=SLURM_INCLUDE_DIR");
    let include_dir = env::var("SLURM_INCLUDE_DIR").unwrap_or_else(|_| "/usr/include".into());
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));

    bindgen::builder()
        .header(format!("{include_dir}/slurm/spank.h"))
        .clang_arg(format!("-I{include_dir}"))
        .allowlist_function("spank_(context|get_item|getenv|job_control_setenv|option_register)")
        .allowlist_function("slurm_(error|info|spank_log)")
        // Slurm's whole list of error numbers, which grows with every release.
        .blocklist_type("(slurm|spank)_err_t")
        .prepend_enum_name(false)
        .generate_comments(false)
        .disable_header_comment()
        // They would hold for one pointer width only.
        .layout_tests(false)
        .formatter(bindgen::Formatter::Prettyplease)
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate()
        .expect("bindgen needs Slurm's headers (libslurm-dev, or set SLURM_INCLUDE_DIR)")
        .write_to_file(out_dir.join("bindings.rs"))
        .expect("OUT_DIR is writable");
}

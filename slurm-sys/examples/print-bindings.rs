//! Prints what bindgen made of the installed `spank.h`, for `check-bindings.sh`.

fn main() {
    print!("{}", include_str!(concat!(env!("OUT_DIR"), "/bindings.rs")));
}

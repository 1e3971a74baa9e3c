#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| gpuvet_fuzz::fleet::fuzzing::log(bytes));

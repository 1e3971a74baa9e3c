#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| gpuvet_fuzz::fleet::fuzzing::hostlist(text));

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| gpuvet::fuzzing::hostlist(text));

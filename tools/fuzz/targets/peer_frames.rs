#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| zabra_robustness::peer_frames(input));

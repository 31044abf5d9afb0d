//! The fuzz targets' bodies on seeded random input. The assertions are in the bodies.

fn run(body: fn(&[u8]), seeds: u64, max_length: usize) {
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut input = vec![0; random.usize(..=max_length)];
        random.fill(&mut input);
        let outcome = std::panic::catch_unwind(|| body(&input));
        assert!(outcome.is_ok(), "seed {seed} fails, with the input {input:?}");
    }
}

#[test]
fn client_frames() {
    run(zabra_robustness::client_frames, 1000, 1000);
}

#[test]
fn peer_frames() {
    run(zabra_robustness::peer_frames, 1000, 600);
}

#[test]
fn log() {
    run(zabra_robustness::log, 2000, 24);
}

#[test]
fn snapshot() {
    run(zabra_robustness::snapshot, 2000, 16);
}

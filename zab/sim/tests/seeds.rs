//! A quick batch of random runs. `docs/simulator.md` tells how to soak.

use std::process::Command;

use zabra_sim::{Count, Counts, Seed, run_seed};

fn run_batch(voters: u32, seeds: u64) -> Counts {
    let mut counts = Counts::default();
    for seed in 0..seeds {
        println!("zabra-sim {seed} --voters {voters} --trace");
        counts += run_seed(Seed(seed), voters);
    }
    counts
}

#[test]
fn three_and_five_voters_keep_their_promises_through_every_kind_of_trouble() {
    for voters in [3, 5] {
        let counts = run_batch(voters, 1000);
        // That one takes several thousand seeds, so a scenario sees to it.
        for &count in Count::ALL.iter().filter(|&&count| count != Count::RottenParts) {
            assert!(counts[count] > 0, "{voters} voters never met {count:?}");
        }
    }
}

#[test]
fn so_do_a_lone_server_and_even_numbers_of_voters() {
    for voters in [1, 2, 4] {
        assert!(run_batch(voters, 100)[Count::Transactions] > 0);
    }
}

/// A follower drops a write for a leader that soon falls, and the next leader commits that write.
#[test]
fn the_oracle_allows_for_a_truncation_whose_write_seemed_to_fail() {
    assert!(run_seed(Seed(74909), 5)[Count::Transactions] > 0);
}

/// Each run has a process of its own, and so its own addresses and hash keys.
#[test]
fn a_seed_replays_exactly() {
    let trace = |first_seed: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_zabra-sim"));
        let output = command.args([first_seed, "--count", "30", "--trace"]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let (first, again) = (trace("0"), trace("0"));
    assert!(first.contains("installed the leader's snapshot"));
    first.lines().zip(again.lines()).for_each(|(one, other)| assert_eq!(one, other));
    assert!(first != trace("30"));
}

//! Runs seeds of the simulator, and stops at the first that breaks a promise.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use clap::Parser;
use zabra_sim::{Counts, Seed, print_trace, run_seed};

/// Puts simulated Zabra ensembles through random faults.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(default_value_t = 0)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1)]
    count: u64,
    /// The most voters to begin with [default: 3 for even seeds, 5 for odd ones]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=9))]
    voters: Option<u32>,
    /// Print every step
    #[arg(long)]
    trace: bool,
}

static CURRENT_SEED: AtomicU64 = AtomicU64::new(0);

fn main() {
    let Arguments { seed: first, count, voters, trace } = Arguments::parse();
    let voters_for = move |seed: u64| voters.unwrap_or(if seed.is_multiple_of(2) { 3 } else { 5 });
    if trace {
        print_trace();
    }
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        let seed = CURRENT_SEED.load(Relaxed);
        eprintln!("To replay it: zabra-sim {seed} --voters {} --trace", voters_for(seed));
    }));

    let (started, mut counts) = (Instant::now(), Counts::default());
    for seed in (first..=u64::MAX).take(count as usize) {
        CURRENT_SEED.store(seed, Relaxed);
        counts += run_seed(Seed(seed), voters_for(seed));
    }
    print!("{count:>12} seeds clean, from {first}\n{counts}");
    eprintln!("in {:.1?}", started.elapsed());
}

//! Work in other threads, for as long as a test needs it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// One worker's link to its test.
#[derive(Default)]
pub struct Worker {
    steps: AtomicUsize,
    stopped: AtomicBool,
}

impl Worker {
    /// Counts from 0 until the test has seen enough.
    pub fn rounds(&self) -> impl Iterator<Item = usize> {
        (0..).take_while(|_| !self.stopped.load(SeqCst))
    }

    pub fn step(&self) {
        self.steps.fetch_add(1, SeqCst);
    }
}

pub struct Load(Vec<Worker>);

impl Load {
    /// Waits until every worker has made `count` more steps, or one has ended.
    #[track_caller]
    pub fn wait_for_steps(&self, count: usize) {
        let goals: Vec<usize> = self.0.iter().map(|w| w.steps.load(SeqCst) + count).collect();
        super::wait_until("the workers' progress", || {
            self.0.iter().any(|worker| worker.stopped.load(SeqCst))
                || self.0.iter().zip(&goals).all(|(w, &goal)| w.steps.load(SeqCst) >= goal)
        });
    }
}

/// Runs `work` on each input in a thread of its own until `meanwhile` returns.
pub fn alongside<I: Send>(
    inputs: impl IntoIterator<Item = I>,
    work: impl Fn(I, &Worker) + Sync,
    meanwhile: impl FnOnce(&Load),
) {
    let inputs: Vec<I> = inputs.into_iter().collect();
    let load = Load(inputs.iter().map(|_| Worker::default()).collect());
    std::thread::scope(|scope| {
        for (input, worker) in inputs.into_iter().zip(&load.0) {
            scope.spawn(|| then_stop([&*worker], || work(input, worker)));
        }
        then_stop(&load.0, || meanwhile(&load));
    });
}

/// Stops `workers` even after a panic, or a failing test would never end.
fn then_stop<'a>(workers: impl IntoIterator<Item = &'a Worker>, run: impl FnOnce()) {
    let outcome = catch_unwind(AssertUnwindSafe(run));
    workers.into_iter().for_each(|worker| worker.stopped.store(true, SeqCst));
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}

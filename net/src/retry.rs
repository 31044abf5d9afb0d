//! Trying again without end, and without flooding the log.

use std::collections::VecDeque;
use std::thread::sleep;
use std::time::Duration;

pub const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A member with several addresses may fail in another way at each.
const PROBLEMS_REMEMBERED: usize = 8;

/// Pauses between attempts, and logs each new reason for failing once.
#[derive(Default)]
pub struct Retry {
    pause: Duration,
    problems: VecDeque<String>,
}

impl Retry {
    pub fn after(&mut self, problem: String) {
        if !self.problems.contains(&problem) {
            tracing::warn!("{problem}; still trying");
            self.problems.push_front(problem);
            self.problems.truncate(PROBLEMS_REMEMBERED);
        }
        self.pause();
    }

    pub fn pause(&mut self) {
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        sleep(self.pause);
    }
}

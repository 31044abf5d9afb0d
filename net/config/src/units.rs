//! From the numbers in the file to what they stand for.

use std::time::Duration;

pub fn millis(count: impl Into<u64>) -> Duration {
    Duration::from_millis(count.into())
}

pub fn kibibytes(count: u64) -> u64 {
    count.saturating_mul(1024)
}

/// ZooKeeper switches a feature off with zero or any negative number.
pub fn above_zero(number: i64) -> Option<u64> {
    (number > 0).then_some(number as u64)
}

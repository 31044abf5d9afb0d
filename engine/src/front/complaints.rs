//! Warnings about clients, few enough that a flood of clients cannot flood the log.

use std::fmt;
use std::time::Duration;

use crate::Time;

const PERIOD: Duration = Duration::from_secs(1);
const PER_PERIOD: u64 = 10;

#[derive(Default)]
pub struct Complaints {
    period_ends: Time,
    in_period: u64,
    left_out: u64,
}

impl Complaints {
    pub fn warn(&mut self, now: Time, complaint: fmt::Arguments) {
        match self.admit(now) {
            None => {}
            Some(0) => tracing::warn!("{complaint}"),
            Some(count) => tracing::warn!("{complaint} ({count} such warnings were left out)"),
        }
    }

    /// If this one is to be logged, how many before it were not.
    fn admit(&mut self, now: Time) -> Option<u64> {
        if now >= self.period_ends {
            (self.period_ends, self.in_period) = (now + PERIOD, 0);
        }
        self.in_period += 1;
        self.left_out += u64::from(self.in_period > PER_PERIOD);
        (self.in_period <= PER_PERIOD).then(|| std::mem::take(&mut self.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_logged_in_part_and_the_rest_is_counted() {
        let mut complaints = Complaints::default();
        assert_eq!((0..1000).filter_map(|_| complaints.admit(Time::ZERO)).count(), 10);
        assert_eq!([(); 2].map(|()| complaints.admit(PERIOD)), [Some(990), Some(0)]);
    }
}

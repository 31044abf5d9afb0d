//! When requests are due at a fixed rate. Times are nanoseconds since the start of the run.

/// Requests are numbered from 0, evenly spaced, and dealt to the connections in turn.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub per_second: u64,
}

const SECOND: u128 = 1_000_000_000;

impl Schedule {
    /// Computed afresh for each request, so rounding never adds up.
    #[inline]
    pub fn due(self, request: u64) -> u64 {
        (u128::from(request) * SECOND).div_ceil(self.per_second.into()) as u64
    }

    /// How many requests are due at or before `now`.
    pub fn due_by(self, now: u64) -> u64 {
        (u128::from(now) * u128::from(self.per_second) / SECOND) as u64 + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_awkward_rate_does_not_drift() {
        assert_eq!(Schedule { per_second: 2_999_999 }.due(2_999_999 * 3600), 3600 * 1_000_000_000);
    }

    #[test]
    fn a_request_is_released_exactly_when_it_is_due() {
        let schedule = Schedule { per_second: 70_001 };
        for request in 1..1000 {
            assert_eq!(schedule.due_by(schedule.due(request) - 1), request);
            assert_eq!(schedule.due_by(schedule.due(request)), request + 1);
        }
    }
}

//! ZooKeeper's `connection_throttle_*`: a bucket of tokens that handshakes take from.
//!
//! While the bucket stays empty, a growing share of handshakes is also dropped at random.

use std::time::Duration;

use crate::Time;

#[derive(Clone, Copy, Debug)]
pub struct ThrottleRules {
    pub tokens: u64,
    /// `fill_count` tokens are added in each.
    pub fill_time: Duration,
    pub fill_count: u64,
    /// How often the chance of a drop may change. `None` turns random drops off.
    pub freeze_time: Option<Duration>,
    pub drop_increase: f64,
    pub drop_decrease: f64,
    /// The chance falls while at most this share of the tokens is missing.
    pub decrease_ratio: f64,
    pub global_weight: u64,
    pub local_weight: u64,
    pub renew_weight: u64,
}

pub struct Throttle {
    pub(super) rules: ThrottleRules,
    missing: u64,
    filled_at: Time,
    pub(super) drop_chance: f64,
    adjusted_at: Time,
}

impl Throttle {
    pub fn new(rules: ThrottleRules) -> Throttle {
        let (filled_at, adjusted_at) = (Time::ZERO, Time::ZERO);
        Throttle { rules, missing: 0, filled_at, drop_chance: 0.0, adjusted_at }
    }

    /// `luck` is uniform in `0..1`.
    pub(super) fn admits(&mut self, weight: u64, now: Time, luck: f64) -> bool {
        let rules = self.rules;
        // Cores read the clock at different moments, so `now` may be behind.
        let elapsed = now.saturating_sub(self.filled_at);
        let refill = (elapsed.div_duration_f64(rules.fill_time) * rules.fill_count as f64) as u64;
        if elapsed > rules.fill_time {
            (self.missing, self.filled_at) = (self.missing.saturating_sub(refill), now);
        }
        if rules.freeze_time.is_some_and(|freeze| now > self.adjusted_at + freeze) {
            if self.missing == rules.tokens {
                self.drop_chance = (self.drop_chance + rules.drop_increase).min(1.0);
            } else if self.missing as f64 <= (rules.tokens as f64 * rules.decrease_ratio).round() {
                self.drop_chance = (self.drop_chance - rules.drop_decrease).max(0.0);
            }
            self.adjusted_at = now;
        }
        let is_admitted = luck >= self.drop_chance && self.missing + weight <= rules.tokens;
        self.missing += if is_admitted { weight } else { 0 };
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: ThrottleRules = ThrottleRules {
        tokens: 5,
        fill_time: Duration::from_secs(1),
        fill_count: 1,
        freeze_time: None,
        drop_increase: 0.5,
        drop_decrease: 0.5,
        decrease_ratio: 0.0,
        global_weight: 1,
        local_weight: 1,
        renew_weight: 1,
    };

    fn admitted(throttle: &mut Throttle, weight: u64, second: u64, luck: f64) -> usize {
        (0..10).filter(|_| throttle.admits(weight, Time::from_secs(second), luck)).count()
    }

    #[test]
    fn handshakes_take_tokens_and_time_gives_them_back() {
        let mut throttle = Throttle::new(RULES);
        assert_eq!(admitted(&mut throttle, 2, 0, 0.0), 2);
        assert_eq!(admitted(&mut throttle, 1, 3, 0.0), 4);
        assert_eq!(admitted(&mut throttle, 1, 1000, 0.0), 5);
    }

    #[test]
    fn an_empty_bucket_drops_at_random_until_it_is_full_again() {
        let mut throttle = Throttle::new(ThrottleRules { freeze_time: Some(Time::ZERO), ..RULES });
        assert_eq!([0, 1].map(|second| admitted(&mut throttle, 1, second, 0.9)), [5, 0]);
        assert_eq!([0.4, 0.6].map(|luck| admitted(&mut throttle, 1, 2, luck)), [0, 2]);
        assert_eq!(admitted(&mut throttle, 1, 1000, 0.0), 5);
    }
}

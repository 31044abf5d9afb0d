//! When a hot thread looks out for its next work for a moment, in place of sleeping.
//!
//! Waking an idle CPU takes about as long as answering a request. Clients that wait for each
//! answer, or for each other as at a lock, pay that at every step, so such a conversation is worth
//! polling for. Among many clients it would crowd out the host's other work, which then takes the
//! CPU for milliseconds.

use std::time::Duration;

use zabra_engine::Time;

/// After so many short waits in a row, the next is likely to be short too.
const SHORT_WAITS_BEFORE_POLLING: u32 = 4;
/// A conversation goes on while each request comes from a client that got one of so many last sends.
const PARTNERS: usize = 4;
/// When another thread wants the CPU, polling rests: briefly for a chore, and longer each time that
/// it is wanted again `SOON`.
const FIRST_REST: Duration = Duration::from_millis(4);
const LONGEST_REST: Duration = Duration::from_millis(256);
const SOON: Duration = Duration::from_millis(20);

pub struct Polling {
    /// The longest wait that counts as short.
    limit: Duration,
    short_waits: u32,
    partners: [usize; PARTNERS],
    sends: usize,
    rest: Duration,
    contested_until: Time,
}

impl Polling {
    pub fn new(limit: Duration) -> Polling {
        let partners = [usize::MAX; PARTNERS];
        Polling {
            limit,
            short_waits: 0,
            partners,
            sends: 0,
            rest: Duration::ZERO,
            contested_until: Time::ZERO,
        }
    }

    /// The end of the polling that begins `now`, if there is to be any.
    pub fn until(&self, now: Time) -> Option<Time> {
        let is_worthwhile = self.short_waits >= SHORT_WAITS_BEFORE_POLLING;
        (is_worthwhile && now >= self.contested_until).then(|| now + self.limit)
    }

    pub fn on_waited(&mut self, wait: Duration) {
        self.short_waits = if wait < self.limit { self.short_waits.saturating_add(1) } else { 0 };
    }

    #[inline]
    pub fn on_sent(&mut self, client: usize) {
        self.sends = self.sends.wrapping_add(1);
        self.partners[self.sends % PARTNERS] = client;
    }

    #[inline]
    pub fn on_heard(&mut self, client: usize) {
        if !self.partners.contains(&client) {
            self.short_waits = 0;
        }
    }

    /// A thread that kept the CPU so long would have had to give it back to a sleeper.
    pub fn on_gave_way(&mut self, from: Time, to: Time) {
        if to - from > self.limit {
            let grown = if from < self.contested_until + SOON { 4 * self.rest } else { FIRST_REST };
            self.rest = grown.clamp(FIRST_REST, LONGEST_REST);
            self.contested_until = to + self.rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_micros(200);

    /// Each client in turn asks after `wait`, and is answered.
    fn after_turns(limit: Duration, clients: usize, wait: Duration) -> Polling {
        let mut polling = Polling::new(limit);
        for client in (0..clients).cycle().take(100) {
            polling.on_waited(wait);
            polling.on_heard(client);
            polling.on_sent(client);
        }
        polling
    }

    #[test]
    fn only_a_quick_conversation_among_few_is_polled_for() {
        let until = |limit, clients, wait| after_turns(limit, clients, wait).until(Time::ZERO);
        assert_eq!(until(LIMIT, 1, LIMIT / 2), Some(LIMIT));
        assert_eq!(until(LIMIT, PARTNERS, LIMIT / 2), Some(LIMIT));
        assert_eq!(until(LIMIT, PARTNERS + 1, LIMIT / 2), None);
        assert_eq!(until(LIMIT, 1, LIMIT), None);
        assert_eq!(until(Duration::ZERO, 1, Duration::ZERO), None);
    }

    #[test]
    fn polling_rests_longer_while_another_thread_keeps_wanting_the_cpu() {
        let (mut polling, mut now) = (after_turns(LIMIT, 1, LIMIT / 2), Time::ZERO);
        let mut rest_ms_after = |calm| {
            polling.on_gave_way(now + calm, now + calm + 2 * LIMIT);
            now += calm + 2 * LIMIT;
            let is_polling = |&ms: &u64| polling.until(now + Duration::from_millis(ms)).is_some();
            let rest = (0..1000).find(is_polling).unwrap();
            now += Duration::from_millis(rest);
            rest
        };
        let calms = [LIMIT, LIMIT, LIMIT, LIMIT, LIMIT, SOON];
        assert_eq!(calms.map(&mut rest_ms_after), [4, 16, 64, 256, 256, 4]);
    }
}

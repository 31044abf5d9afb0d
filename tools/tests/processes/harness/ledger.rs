//! A stream of writes from which any loss, repeat, gap or half multi shows.

use super::{Call, Client, Closed, Worker, create, get, list, multi, number, set, sync};

/// Entry `n` creates the child `n`. Each odd entry is a multi that also sets the parent to `n`.
pub struct Ledger {
    path: String,
    acknowledged: usize,
}

impl Ledger {
    pub fn create(client: &mut Client, path: &str) -> Ledger {
        client.call(create(path, &number(0))).ok();
        Ledger { path: path.into(), acknowledged: 0 }
    }

    pub fn append(&mut self, client: &mut Client, count: usize) {
        self.write(client, 0..count, || {}).expect("the connection should stay open");
    }

    /// Appends until the test has seen enough or the server is gone.
    pub fn append_as(&mut self, client: &mut Client, worker: &Worker) -> Result<(), Closed> {
        self.write(client, worker.rounds(), || worker.step())
    }

    fn write(
        &mut self,
        client: &mut Client,
        rounds: impl Iterator<Item = usize>,
        step: impl Fn(),
    ) -> Result<(), Closed> {
        let Ledger { path, acknowledged } = self;
        let first = *acknowledged;
        client.pipeline(rounds.map(|round| entry(path, first + round)), |round, reply| {
            let n = first + round;
            assert!(if n % 2 == 1 { reply.multi_succeeded() } else { reply.error.is_none() });
            *acknowledged += 1;
            step();
        })
    }

    /// Checks that the server holds a prefix of the stream with every acknowledged entry in it.
    /// What it shows now counts as acknowledged from here on.
    #[track_caller]
    pub fn audit(&mut self, client: &mut Client) {
        client.call(sync()).ok();
        let children = client.call(list(&self.path)).children();
        let count = children.len();
        assert!(count >= self.acknowledged, "{count} of {} entries", self.acknowledged);
        let stray = children.iter().enumerate().find(|&(n, child)| *child != name(n));
        assert_eq!(stray, None, "the entries have a gap");

        let (parent, multis) = (client.call(get(&self.path)), count / 2);
        assert_eq!(parent.stat().version as usize, multis, "half a multi, with {count} entries");
        assert_eq!(parent.number(), (2 * multis).saturating_sub(1));
        if let Some(last) = count.checked_sub(1) {
            assert_eq!(client.call(get(&format!("{}/{}", self.path, name(last)))).number(), last);
        }
        self.acknowledged = count;
    }
}

fn name(n: usize) -> String {
    format!("{n:08}")
}

fn entry(parent: &str, n: usize) -> Call {
    let (child, data) = (format!("{parent}/{}", name(n)), number(n));
    let create = create(&child, &data);
    if n % 2 == 1 { multi([create, set(parent, &data)]) } else { create.into() }
}

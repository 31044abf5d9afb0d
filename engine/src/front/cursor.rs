//! Moving the cursor to the commit mark, one transaction at a time.

use zabra_proto::jute::Reader;
use zabra_proto::{ErrorCode, Event, EventType, SessionId, Zxid, perms};

use super::connection::{Connection, ConnectionId, Pending, Phase};
use super::core::Core;
use super::stats::Kind;
use super::watches::FORGOTTEN_AT_ONCE;
use super::{Feed, Front};
use crate::Time;
use crate::access::Credentials;
use crate::outcome::{Effect, Outcome, Outcomes};

impl Front {
    /// Shows clients everything that is committed, and acts on the time.
    ///
    /// `feed` gives what the pipeline has sent. It is asked only after the mark is loaded, so it
    /// holds every outcome up to the mark.
    pub fn catch_up(&mut self, now: Time, feed: impl FnMut() -> Option<Feed>) {
        (self.core.now, self.core.turn) = (now, self.core.turn + 1);
        let mut mark = self.core.reader.load_mark();
        self.held_feed.extend(std::iter::from_fn(feed));
        let is_due = |feed: &Feed, mark| match feed {
            Feed::Committed(outcomes) => outcomes.last_zxid() <= Some(mark),
            _ => true,
        };
        while let Some(feed) = self.held_feed.pop_front_if(|feed| is_due(feed, mark)) {
            match feed {
                Feed::Committed(outcomes) => self.show(&outcomes),
                Feed::Confirmed(ticket) => self.confirm(ticket),
                Feed::Serving(true) => {
                    self.core.leaderless_since = None;
                    self.tend_read_only_mode();
                    // Those with nothing pending go on even while the core throttles.
                    self.core.runnable.extend(&self.core.waiting);
                }
                Feed::Serving(false) => _ = self.core.leaderless_since.get_or_insert(now),
                Feed::OnlyLeads(only_leads) => {
                    self.core.only_leads = only_leads;
                    self.core.leaderless_since = self.core.leaderless_since.and(Some(now));
                }
                Feed::Writable(is_writable) => {
                    self.core.is_writable = is_writable;
                    for connection in self.connections.iter() {
                        if is_writable && std::mem::take(&mut connection.awaits_room) {
                            self.core.runnable.push(connection.id);
                        }
                    }
                }
                Feed::Restart(reader) => {
                    self.connections.iter().for_each(|connection| self.core.close(connection));
                    self.core.restart(reader);
                    self.core.end_local_sessions();
                    self.leases = Default::default();
                    mark = self.core.reader.load_mark();
                }
                Feed::Nudge => mark = self.core.reader.load_mark(),
            }
        }
        self.core.reader.announce();
        self.tend_read_only_mode();
        if !self.core.leaving.is_empty() {
            self.core.release_sessions();
        }
        self.tend_leases();
        self.core.watches.forget_departed(FORGOTTEN_AT_ONCE);
        self.resume_connections();
    }

    /// No connection outlasts a change of mode: each was told which kind of server it has.
    fn tend_read_only_mode(&mut self) {
        let core = &mut self.core;
        let due = core.leaderless_since.zip(core.settings.read_only_after);
        // A member with no history has nothing true to show. One at the last zxid of an epoch may
        // hold a restore that is yet to be undone.
        let cursor = core.reader.cursor();
        let is_read_only = due.is_some_and(|(since, after)| core.now >= since + after)
            && !core.only_leads
            && cursor != Zxid::ZERO
            && cursor.next().is_some();
        if std::mem::replace(&mut core.is_read_only, is_read_only) != is_read_only {
            let greeted = self.connections.iter().filter(|one| one.phase != Phase::Greeting);
            greeted.for_each(|connection| core.close(connection));
        }
    }

    fn confirm(&mut self, ticket: u64) {
        self.core.confirmed_ticket = ticket;
        self.renew_leases(ticket);
        while let Some((_, id)) = self.core.syncing.pop_front_if(|(awaited, _)| *awaited <= ticket)
        {
            self.core.runnable.push(id);
        }
    }

    fn resume_connections(&mut self) {
        for id in self.core.yielded.drain(..) {
            if let Some(connection) = self.connections.get(id) {
                connection.yielded = false;
                self.core.runnable.push(id);
            }
        }
        // Each gets one turn at most: those that are held back again join the end of the queue.
        for _ in 0..self.core.waiting.len() {
            if self.core.is_throttling() || !self.core.is_available() {
                break;
            }
            if let Some(connection) =
                self.core.waiting.pop_front().and_then(|id| self.connections.get(id))
            {
                connection.waiting = false;
                self.core.resume(connection);
            }
            self.enforce_limits();
        }
        while let Some(id) = self.core.runnable.pop() {
            if let Some(connection) = self.connections.get(id) {
                self.core.resume(connection);
            }
            self.enforce_limits();
        }
    }

    fn show(&mut self, outcomes: &Outcomes) {
        let (mut hearers, mut latest_author) = (Vec::new(), None);
        for outcome in outcomes.iter() {
            let author = (outcome.lane == Some(self.core.lane)).then(|| self.core.settle(&outcome));
            if let Some(connection) = author.and_then(|id| self.connections.get(id)) {
                self.core.answer_all_deferred(connection);
            }
            self.core.reader.advance(outcome.zxid);
            // Events first: none may follow a reply that shows its change.
            if self.core.watches.len() > 0 {
                self.fire_watches(&outcome, &mut hearers);
            }
            if let Some(session) = outcome.superseded {
                self.close_superseded(session, author);
                // Every core sees it, and one tells of it.
                if let (Some(audit), 0) = (&mut self.core.audit, self.core.lane) {
                    audit.end_session(session, &outcome);
                }
            }
            if let Some(connection) = author.and_then(|id| self.connections.get(id)) {
                self.core.reply(connection, &outcome);
                if author != latest_author {
                    self.core.runnable.extend(author);
                    latest_author = author;
                }
                if connection.outbox.is_over_budget() {
                    self.core.weigh(connection);
                    self.enforce_limits();
                }
            }
        }
    }

    fn fire_watches(&mut self, outcome: &Outcome, hearers: &mut Vec<ConnectionId>) {
        // The nodes of a session mostly share a parent, which then need not be looked up for each.
        let mut unwatched_parent = None;
        for Effect { event, path, acl } in outcome.effects() {
            let is_parent = event == EventType::ChildrenChanged;
            if is_parent && unwatched_parent == Some(path) {
                continue;
            }
            self.core.watches.trigger(event, path, hearers);
            if !hearers.is_empty() {
                self.core.stats.watches_fired[event as usize - 1].record(hearers.len() as u64);
            } else if is_parent {
                unwatched_parent = Some(path);
            }
            for &id in hearers.iter() {
                let connection = self.connections.get(id).filter(|one| one.phase != Phase::Closed);
                let Some(connection) = connection else { continue };
                if self.core.settings.skip_acl
                    || Credentials(&connection.credentials).may(perms::READ, acl)
                {
                    connection.outbox.event(outcome.zxid, Event { kind: event, path });
                    self.core.stats.counts.watch_bytes += connection.outbox.sizes.last;
                    self.core.limit_unsent(connection);
                    self.core.make_ready(connection);
                    self.enforce_limits();
                }
            }
        }
    }

    /// Closes the connection of a session that has ended or moved.
    fn close_superseded(&mut self, session: SessionId, author: Option<ConnectionId>) {
        let holder = self.core.by_session.get(&session).and_then(|&id| self.connections.get(id));
        if let Some(connection) = holder.filter(|connection| Some(connection.id) != author) {
            self.core.close(connection);
        }
    }
}

impl Core {
    #[inline]
    fn reply(&mut self, connection: &mut Connection, outcome: &Outcome) {
        let Some((pending, arrived)) = connection.pending.pop_front() else { return };
        self.note_answer(connection, Kind::Update, arrived);
        match (pending, outcome.reply) {
            (Pending::Write { .. }, Err(ErrorCode::SessionMoved)) => self.close(connection),
            (Pending::Write { xid }, Ok(body)) => {
                connection.outbox.reply(xid, outcome.zxid, |out| out.extend_from_slice(body))
            }
            (Pending::Write { xid }, Err(error)) => {
                connection.outbox.error(xid, outcome.zxid, error)
            }
            (Pending::Handshake { read_only }, reply) => {
                self.finish_handshake(
                    connection,
                    reply.ok().and_then(|body| Reader::new(body).get().ok()),
                    read_only,
                );
            }
            (Pending::Upgrade, Ok(_)) => {}
            (Pending::Upgrade, Err(_)) => self.close(connection),
            (Pending::Deferred { .. }, _) => unreachable!("answered before the cursor moved"),
        }
        self.answer_deferred(connection);
    }
}

//! A follower's service to observers, which spares the leader their streams.
//!
//! Its history is a prefix of the leader's, so it streams that as the leader would. It passes the
//! observers' writes on as they are, and their barriers among its own.

use zabra_engine::front::Barrier;
use zabra_engine::store::{Span, StoreError};
use zabra_engine::txn::Batch;
use zabra_proto::Zxid;

use crate::learner::Learner;
use crate::member::Member;
use crate::origin::Asker;
use crate::peers::same_ensemble;
use crate::{Body, MemberId};

/// A stream begins once the leader has said that it takes the observer's writes from here.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    Unasked,
    Asked,
    Open,
}

struct Observer {
    learner: Learner,
    /// Tells this stream from any other to the same observer.
    ticket: u64,
    route: Route,
}

pub struct Relay {
    leader: MemberId,
    turn: u64,
    observers: Vec<Observer>,
}

impl Relay {
    pub fn new(leader: MemberId, turn: u64) -> Relay {
        Relay { leader, turn, observers: Vec::new() }
    }

    pub fn learners(&self) -> impl Iterator<Item = &Learner> {
        self.observers.iter().map(|observer| &observer.learner)
    }

    pub fn drop_observer(&mut self, id: MemberId) {
        self.observers.retain(|observer| observer.learner.id != id);
    }

    fn find(&mut self, id: MemberId) -> Option<&mut Observer> {
        self.observers.iter_mut().find(|observer| observer.learner.id == id)
    }

    pub fn on_message(&mut self, member: &mut Member, from: MemberId, turn: u64, body: Body) {
        if let Body::Follow { epoch, ensemble, blank, position } = body {
            if epoch == member.promise.epoch && same_ensemble(ensemble, member.journal.ensemble()) {
                let learner = Learner::new(member, from, turn, ensemble, blank, position);
                let ticket = member.random.u64(..);
                self.drop_observer(from);
                self.observers.push(Observer { learner, ticket, route: Route::Unasked });
            }
            return;
        }
        let (leader, own_turn) = (self.leader, self.turn);
        let is_served = |one: &&mut Observer| one.learner.turn == turn && one.route == Route::Open;
        let Some(observer) = self.find(from).filter(is_served) else { return };
        match body {
            Body::Submit { first, .. } if first.origin.member == from => {
                member.send(leader, own_turn, body)
            }
            Body::HandOver { .. } => member.send(leader, own_turn, body),
            Body::Barrier { number, sessions } => {
                let barrier = Barrier { ticket: number, sessions };
                member.origin.add_barrier(Asker::Observer(observer.ticket), barrier);
            }
            body => observer.learner.on_message(member, body),
        }
    }

    pub fn on_attached(&mut self, ticket: u64) {
        if let Some(observer) = self.observers.iter_mut().find(|one| one.ticket == ticket) {
            observer.route = Route::Open;
        }
    }

    pub fn on_detached(&mut self, member: &mut Member, id: MemberId) {
        if self.find(id).is_some_and(|observer| observer.route == Route::Open) {
            member.hang_up(id, "the leader expects its writes from another member");
        }
    }

    pub fn on_read(
        &mut self,
        member: &mut Member,
        reader: MemberId,
        span: Span,
        read: Result<Vec<Batch>, StoreError>,
    ) {
        if let Some(observer) = self.find(reader) {
            observer.learner.on_read(member, span, read);
        }
    }

    /// An observer's barriers up to `number` are confirmed, and this member has what they await.
    pub fn confirm(&self, member: &mut Member, ticket: u64, number: u64) {
        if let Some(observer) = self.observers.iter().find(|one| one.ticket == ticket) {
            let zxid = member.journal.committed();
            observer.learner.send(member, Body::Confirm { number, zxid });
        }
    }

    /// Observers wait while this member has not caught up with the leader itself.
    pub fn advance(&mut self, member: &mut Member, may_serve: bool) {
        self.observers.retain(|observer| observer.learner.is_present(member));
        for Observer { learner, ticket, route } in self.observers.iter_mut().filter(|_| may_serve) {
            match route {
                // An observer that is ahead would drop writes that it may have acknowledged.
                Route::Unasked if learner.position.last() <= member.journal.last() => {
                    *route = Route::Asked;
                    let attach = Body::Attach { observer: learner.id, ticket: *ticket };
                    member.send(self.leader, self.turn, attach);
                }
                Route::Unasked | Route::Asked => {}
                Route::Open => learner.advance(member, Zxid::ZERO),
            }
        }
    }
}

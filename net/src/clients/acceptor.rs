//! Accepting clients, and dealing them out to the cores in turn.

use std::collections::HashMap;
use std::net::{IpAddr, TcpListener};
use std::sync::{Arc, Weak};

use super::Mail;
use crate::listen;
use crate::mail::Mailbox;

/// Counts a connection against its address until it is dropped.
pub type Ticket = Arc<()>;

/// Runs for ever. `limit` is `maxClientCnxns`.
pub fn accept(listener: &TcpListener, limit: usize, cores: &[Mailbox<Mail>]) {
    let (mut by_address, mut prune_at) = (HashMap::<IpAddr, Weak<()>>::new(), 0);
    let mut cores = cores.iter().cycle();
    for (stream, peer) in listen::connections(listener) {
        if by_address.len() >= prune_at {
            by_address.retain(|_, tickets| tickets.strong_count() > 0);
            prune_at = 2 * by_address.len() + 64;
        }
        let tickets = by_address.entry(peer.ip()).or_default();
        if limit > 0 && tickets.strong_count() >= limit {
            tracing::warn!("refused {peer}: that address has {limit} connections (maxClientCnxns)");
            continue;
        }
        let ticket = tickets.upgrade().unwrap_or_default();
        *tickets = Arc::downgrade(&ticket);
        cores.next().expect("there is a core").post(Mail::Accepted { stream, peer, ticket });
    }
}

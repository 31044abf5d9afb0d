//! Keeping the diallers and the ports in step with the membership.

use std::io;
use std::sync::{Arc, mpsc};

use zabra_membership::{Membership, Server};
use zabra_zab::{Channel, Roster};

use super::{Station, layout};
use crate::cores;
use crate::port::{Place, Port};

pub struct Steward {
    station: Arc<Station>,
    ports: Vec<((Place, Channel), Arc<Port>)>,
    /// The plain port for clients, and where it is.
    clients: Option<(Arc<Port>, Place)>,
}

impl Steward {
    pub(super) fn new(station: Station, clients: Option<(Arc<Port>, Place)>) -> Steward {
        Steward { station: station.into(), ports: Vec::new(), clients }
    }

    /// Runs for ever. The first roster comes with the replica's first step.
    pub fn run(mut self, rosters: &mpsc::Receiver<Roster>) {
        for roster in rosters {
            self.follow(&roster).expect("a member cannot go on without threads for its links");
        }
    }

    fn follow(&mut self, roster: &Roster) -> io::Result<()> {
        let station = self.station.clone();
        let Station { me, ensemble, board, .. } = &*station;
        let mut known: Vec<&Membership> = roster.memberships().collect();
        // A server that is to join may have been told of members that its data knows nothing of.
        let own_line = roster.committed.server(*me);
        known.extend(own_line.is_none().then_some(&ensemble.membership));
        for peer in board.update(layout::directory(*me, ensemble, &known)) {
            let station = station.clone();
            cores::start_waiter("peer-dialler", move || station.keep_dialling(peer))?;
        }
        // One that is not a member stays where it is, and serves its clients until it is stopped.
        let written = ensemble.membership.server(*me).filter(|_| self.ports.is_empty());
        own_line.or(written).map_or(Ok(()), |line| self.listen_as(line))
    }

    fn listen_as(&mut self, me: &Server) -> io::Result<()> {
        let wanted = layout::ports(me, &self.station.ensemble);
        for (_, port) in self.ports.extract_if(.., |(purpose, _)| !wanted.contains(purpose)) {
            port.move_to(None);
        }
        if let (Some((port, place)), Some((host, number))) = (&mut self.clients, &me.client) {
            let wanted = Place { host: host.clone(), port: *number };
            if std::mem::replace(place, wanted) != *place {
                port.move_to(Some(place.clone()));
            }
        }
        for purpose in wanted {
            if self.ports.iter().all(|(open, _)| *open != purpose) {
                let (station, channel) = (self.station.clone(), purpose.1);
                let port = Port::at("peers", purpose.0.clone());
                self.ports.push((purpose, port.clone()));
                cores::start_waiter("peer-listener", move || {
                    station.keep_listening(&port, channel)
                })?;
            }
        }
        Ok(())
    }
}

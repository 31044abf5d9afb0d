//! An ensemble on loopback. Members are named by index; their ids are one higher.

use std::fs;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use super::{Cores, Server, wait_for};

pub struct Cluster {
    pub members: Vec<Server>,
}

impl Cluster {
    /// Three running voters with a leader.
    #[track_caller]
    pub fn of_three(cores: Cores, config: &str) -> Cluster {
        let mut cluster = Cluster::prepare(cores, &["participant"; 3], config);
        cluster.start();
        cluster
    }

    pub fn prepare(cores: Cores, roles: &[&str], config: &str) -> Cluster {
        let members = roles.iter().map(|_| Server::prepare(cores, config)).collect();
        let mut cluster = Cluster { members };
        for (index, role) in roles.iter().enumerate() {
            cluster.write_myid(index);
            let line = cluster.server_line(index, "127.0.0.1", role);
            cluster.members.iter_mut().for_each(|member| member.configure(&line));
        }
        cluster
    }

    pub fn write_myid(&self, index: usize) {
        fs::create_dir_all(self[index].path("data")).unwrap();
        fs::write(self[index].path("data/myid"), format!("{}\n", index + 1)).unwrap();
    }

    pub fn server_line(&self, index: usize, host: &str, role: &str) -> String {
        let [quorum, election] = self.peer_addresses(index).map(|address| address.port());
        format!("server.{}={host}:{quorum}:{election}:{role}", index + 1)
    }

    /// The quorum port and the election port.
    pub fn peer_addresses(&self, index: usize) -> [SocketAddr; 2] {
        [1, 2].map(|port| self[index].ports.address(port))
    }

    /// Starts every member that is down, and waits until all serve.
    #[track_caller]
    pub fn start(&mut self) {
        self.members.iter_mut().filter(|member| !member.is_launched()).for_each(Server::launch);
        self.members.iter_mut().for_each(Server::wait_until_serving);
    }

    /// Waits until one of `among` leads and the rest of them serve, and returns the leader.
    #[track_caller]
    pub fn leader_among(&self, among: &[usize]) -> usize {
        wait_for("one leader", || {
            let modes: Vec<String> =
                among.iter().map(|&i| self[i].mode()).collect::<Option<_>>()?;
            let mut leaders = among.iter().zip(modes).filter(|(_, mode)| mode == "leader");
            leaders.next().filter(|_| leaders.next().is_none()).map(|(&index, _)| index)
        })
    }

    /// The leader and the two followers among the first three members.
    #[track_caller]
    pub fn roles(&self) -> (usize, [usize; 2]) {
        let leader = self.leader_among(&[0, 1, 2]);
        (leader, [(leader + 1) % 3, (leader + 2) % 3])
    }

    pub fn connect_string(&self) -> String {
        self.members.iter().map(|member| member.address.to_string()).collect::<Vec<_>>().join(",")
    }
}

impl Index<usize> for Cluster {
    type Output = Server;

    fn index(&self, index: usize) -> &Server {
        &self.members[index]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, index: usize) -> &mut Server {
        &mut self.members[index]
    }
}

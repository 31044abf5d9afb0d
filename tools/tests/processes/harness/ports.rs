use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

/// Consecutive TCP ports that stay ours while servers stop and start on them.
///
/// They lie below the range from which the kernel serves outgoing connections and port 0. Other
/// tests, in any process, keep off because the UDP port with the first one's number is taken.
pub struct Ports {
    first: u16,
    _claim: UdpSocket,
}

impl Ports {
    const COUNT: u16 = 16;

    pub fn reserve() -> Ports {
        super::wait_for("free ports", || {
            let first = fastrand::u16(640..1280) * Ports::COUNT;
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, first)).ok()?;
            let free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
            (first..first + Ports::COUNT).all(free).then_some(Ports { first, _claim: claim })
        })
    }

    pub fn address(&self, index: u16) -> SocketAddr {
        assert!(index < Ports::COUNT);
        (Ipv4Addr::LOCALHOST, self.first + index).into()
    }
}

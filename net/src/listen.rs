//! Listening sockets.

use std::borrow::Borrow;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

/// A killed process's ring can hold its ports and locks for a moment.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(2);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Repeats `attempt` for a while, for as long as it fails because something is held.
pub fn persist<T, E>(
    mut attempt: impl FnMut() -> Result<T, E>,
    is_held: impl Fn(&E) -> bool,
) -> Result<T, E> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if is_held(&error) && start.elapsed() < PATIENCE => sleep(RETRY_INTERVAL),
            result => return result,
        }
    }
}

/// `[::]` stands for every interface, also on a host without IPv6.
pub fn bind(mut address: SocketAddr, backlog: Option<i32>) -> io::Result<TcpListener> {
    let open = |address| Socket::new(Domain::for_address(address), Type::STREAM, None);
    if address.ip() == Ipv6Addr::UNSPECIFIED && open(address).is_err() {
        address.set_ip(Ipv4Addr::UNSPECIFIED.into());
    }
    let socket = open(address)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    // Accepted sockets inherit it.
    socket.set_tcp_nodelay(true)?;
    persist(|| socket.bind(&address.into()), |error| error.kind() == io::ErrorKind::AddrInUse)?;
    socket.listen(backlog.unwrap_or(i32::MAX))?;
    Ok(socket.into())
}

/// Every connection that arrives, with an IPv4 client's address in its usual form, until the
/// listener is shut down.
pub fn connections(
    listener: impl Borrow<TcpListener>,
) -> impl Iterator<Item = (TcpStream, SocketAddr)> {
    let is_open = |accepted: &io::Result<_>| {
        !accepted.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput)
    };
    std::iter::repeat_with(move || listener.borrow().accept()).take_while(is_open).filter_map(
        |accepted| match accepted {
            Ok((stream, peer)) => Some((stream, (peer.ip().to_canonical(), peer.port()).into())),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(PAUSE_AFTER_FAILED_ACCEPT);
                None
            }
        },
    )
}

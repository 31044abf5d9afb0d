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

/// Gives an IPv4 caller's address in its usual form.
pub fn accept(listener: &TcpListener) -> io::Result<(TcpStream, SocketAddr)> {
    let (stream, peer) = listener.accept()?;
    Ok((stream, (peer.ip().to_canonical(), peer.port()).into()))
}

/// Pauses after a failed accept, since its cause may last. False if the listener was shut down.
pub fn recover_from(error: &io::Error) -> bool {
    let is_open = error.kind() != io::ErrorKind::InvalidInput;
    if is_open {
        tracing::warn!("cannot accept a connection: {error}");
        sleep(PAUSE_AFTER_FAILED_ACCEPT);
    }
    is_open
}

/// Every connection that arrives, until the listener is shut down.
pub fn connections(
    listener: impl Borrow<TcpListener>,
) -> impl Iterator<Item = (TcpStream, SocketAddr)> {
    std::iter::repeat_with(move || accept(listener.borrow()))
        .take_while(|accepted| accepted.as_ref().err().is_none_or(recover_from))
        .flatten()
}

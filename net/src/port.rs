//! A listening port that a change of membership can move or close.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use socket2::SockRef;
use zabra_config::{addresses_of, widened};

use crate::listen;
use crate::retry::Retry;

/// A host, which is looked up at each use, and a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub host: String,
    pub port: u16,
}

impl Place {
    /// Tries each address that the name has now.
    pub fn with_address<T>(&self, attempt: impl Fn(SocketAddr) -> io::Result<T>) -> io::Result<T> {
        let addresses = addresses_of(&self.host, self.port)?;
        let none = Err(io::ErrorKind::NotFound.into());
        addresses.into_iter().fold(none, |result, address| result.or_else(|_| attempt(address)))
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

type Bind = dyn Fn(SocketAddr) -> io::Result<TcpListener> + Send + Sync;

pub struct Port {
    /// Whom it is for, in messages.
    callers: &'static str,
    bind: Box<Bind>,
    state: Mutex<State>,
}

struct State {
    /// Where to listen once there is no listener. `None` closes the port for good.
    wanted: Option<Place>,
    listener: Option<Arc<TcpListener>>,
}

impl Port {
    /// Listens at once, and tells where. `bind` makes this listener and all later ones.
    pub fn open(
        callers: &'static str,
        address: SocketAddr,
        bind: impl Fn(SocketAddr) -> io::Result<TcpListener> + Send + Sync + 'static,
    ) -> io::Result<(Arc<Port>, SocketAddr)> {
        let listener = bind(address)?;
        let address = listener.local_addr()?;
        let wanted = Some(Place { host: address.ip().to_string(), port: address.port() });
        let state = Mutex::new(State { wanted, listener: Some(listener.into()) });
        Ok((Arc::new(Port { callers, bind: Box::new(bind), state }), address))
    }

    /// A port that [`Port::connections`] keeps trying to open.
    pub fn at(callers: &'static str, place: Place) -> Arc<Port> {
        let state = Mutex::new(State { wanted: Some(place), listener: None });
        Arc::new(Port { callers, bind: Box::new(|address| listen::bind(address, None)), state })
    }

    /// The connections that it has accepted stay open.
    pub fn move_to(&self, place: Option<Place>) {
        let mut state = self.state();
        state.wanted = place;
        // This wakes whoever waits for its next connection.
        state.listener.take().inspect(|old| _ = SockRef::from(&**old).shutdown(Shutdown::Both));
    }

    /// Every connection that arrives, wherever the port is, until it is closed.
    pub fn connections(&self) -> impl Iterator<Item = (TcpStream, SocketAddr)> {
        std::iter::from_fn(|| self.listener()).flat_map(listen::connections)
    }

    /// Blocks until the port is open. `None` once it is closed for good.
    pub fn listener(&self) -> Option<Arc<TcpListener>> {
        let (mut retry, callers) = (Retry::default(), self.callers);
        loop {
            let place = match &*self.state() {
                // An operator can shut a listener down from outside, as with `ss -K`.
                State { listener: Some(listener), .. }
                    if SockRef::from(&**listener).is_listener().unwrap_or(true) =>
                {
                    return Some(listener.clone());
                }
                State { wanted, .. } => wanted.clone()?,
            };
            match place.with_address(|address| (self.bind)(widened(address))) {
                Ok(listener) => {
                    let mut state = self.state();
                    if state.wanted.as_ref() == Some(&place) {
                        tracing::info!("listening for {callers} on {place}");
                        state.listener = Some(listener.into());
                    }
                }
                Err(error) => {
                    retry.after(format!("cannot listen for {callers} on {place}: {error}"))
                }
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_was_shut_down_reopens_unless_it_was_closed() {
        let any = SocketAddr::from(([127, 0, 0, 1], 0));
        let (port, address) = Port::open("tests", any, |at| listen::bind(at, None)).unwrap();
        SockRef::from(&*port.listener().unwrap()).shutdown(Shutdown::Both).unwrap();
        assert!(TcpStream::connect(address).is_err());

        assert_eq!(port.listener().unwrap().local_addr().unwrap(), address);
        assert!(TcpStream::connect(address).is_ok());

        port.move_to(None);
        assert!(port.listener().is_none() && TcpStream::connect(address).is_err());
    }
}

//! A TCP proxy that delays bytes, in order and without limiting their rate.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::num::NonZero;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// We have accepted before we know whether the target listens, and a member takes a closed
/// connection worse than a refused one. So we do the retrying that it would have done.
const DIAL_PATIENCE: Duration = Duration::from_millis(500);

/// Accepts until it is dropped. A connection lasts until one of its ends closes.
pub struct Proxy {
    pub address: SocketAddr,
    listener: TcpListener,
}

impl Proxy {
    pub fn start(target: SocketAddr, delay: Duration) -> io::Result<Proxy> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Proxy { address: listener.local_addr()?, listener: listener.try_clone()? };
        thread::spawn(move || {
            while let Ok((near, _)) = listener.accept() {
                // The members see a failure here as a closed connection, which is all it is.
                thread::spawn(move || _ = connect(&near, target, delay));
            }
        });
        Ok(proxy)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // Makes the pending accept fail.
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Read);
    }
}

fn connect(near: &TcpStream, target: SocketAddr, delay: Duration) -> io::Result<()> {
    let start = Instant::now();
    let far = loop {
        match TcpStream::connect(target) {
            Err(_) if start.elapsed() < DIAL_PATIENCE => thread::sleep(Duration::from_millis(5)),
            result => break result?,
        }
    };
    // The kernel's usual slack would add 50 µs to every delay.
    rustix::thread::set_current_timer_slack(NonZero::new(1))?;
    let carry = |from: &TcpStream, to: &TcpStream| {
        let _ = match forward(from, to, delay) {
            Ok(()) => to.shutdown(Shutdown::Write),
            Err(_) => from.shutdown(Shutdown::Both),
        };
    };
    thread::scope(|scope| {
        scope.spawn(|| carry(near, &far));
        carry(&far, near);
    });
    Ok(())
}

/// Copies until `from` ends, which is delayed like its bytes. While a write blocks nothing is
/// read, so a slow receiver holds the sender back.
fn forward(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 256 << 10];
    let mut on_the_way = VecDeque::<(Instant, Vec<u8>)>::new();
    loop {
        let now = Instant::now();
        while let Some((_, bytes)) = on_the_way.pop_front_if(|(due, _)| *due <= now) {
            to.write_all(&bytes)?;
        }
        if let Some((due, _)) = on_the_way.front()
            && !is_readable_by(from, *due)?
        {
            continue;
        }
        match from.read(&mut buffer) {
            Ok(0) | Err(_) => break,
            Ok(count) => on_the_way.push_back((Instant::now() + delay, buffer[..count].to_vec())),
        }
    }
    on_the_way.push_back((Instant::now() + delay, Vec::new()));
    on_the_way.into_iter().try_for_each(|(due, bytes)| {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        to.write_all(&bytes)
    })
}

fn is_readable_by(socket: &TcpStream, deadline: Instant) -> io::Result<bool> {
    let left = deadline.saturating_duration_since(Instant::now());
    let timeout = Timespec::try_from(left).map_err(io::Error::other)?;
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&timeout)))? > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A lower bound on a delay holds however slow the machine is.
    #[test]
    fn an_echo_comes_back_whole_and_no_sooner_than_two_delays() {
        let delay = Duration::from_millis(20);
        let echo = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy::start(echo.local_addr().unwrap(), delay).unwrap();
        let client = TcpStream::connect(proxy.address).unwrap();
        client.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        let message: Vec<u8> = (0..500_000u32).flat_map(u32::to_le_bytes).collect();
        let (start, mut returned) = (Instant::now(), vec![0]);
        thread::scope(|scope| {
            scope.spawn(|| {
                let (server, _) = echo.accept().unwrap();
                io::copy(&mut &server, &mut &server).unwrap();
            });
            scope.spawn(|| {
                (&client).write_all(&message).unwrap();
                client.shutdown(Shutdown::Write).unwrap();
            });
            (&client).read_exact(&mut returned).unwrap();
            assert!(start.elapsed() >= 2 * delay);
            (&client).read_to_end(&mut returned).unwrap();
        });
        assert!(returned == message);
    }
}

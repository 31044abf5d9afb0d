use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};
use zabra_ring::{AlignedBuffer, Completion, End, Ring};

const PATIENCE: Duration = Duration::from_secs(20);

fn pair() -> (Rc<TcpStream>, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let far = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    far.set_read_timeout(Some(PATIENCE)).unwrap();
    (Rc::new(listener.accept().unwrap().0), far)
}

/// Waits for at least `count` completions.
fn take(ring: &mut Ring<u32>, count: usize) -> Vec<(u32, Completion)> {
    let (mut out, start) = (Vec::new(), Instant::now());
    while out.len() < count {
        assert!(start.elapsed() < PATIENCE, "only {out:?} completed");
        ring.wait(Some(Duration::from_millis(100)), &mut out).unwrap();
    }
    out
}

#[test]
fn a_listener_is_readable_only_while_a_caller_waits() {
    let mut ring = Ring::new(4, 64, 2).unwrap();
    let listener = Rc::new(TcpListener::bind("127.0.0.1:0").unwrap());
    ring.await_caller(&listener, 7);
    let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    assert!(matches!(take(&mut ring, 1)[..], [(7, Completion::Readable(Ok(())))]));

    listener.accept().unwrap();
    let waiting = ring.await_caller(&listener, 8);
    ring.submit().unwrap();
    ring.cancel(waiting);
    assert!(matches!(take(&mut ring, 1)[..], [(8, Completion::Readable(Err(_)))]));
}

#[test]
fn a_send_larger_than_every_buffer_arrives_whole_and_in_order() {
    let mut ring = Ring::new(4, 4096, 32).unwrap();
    let (near, far) = pair();
    let message: Vec<u8> = (0..3_000_000u32).flat_map(u32::to_le_bytes).collect();
    ring.receive(&near, 0);
    // The ring holds the only reference, so the socket closes when the send ends.
    ring.send(&Rc::new(far), message.clone(), 1);
    let (mut arrived, mut returned, mut closed) = (Vec::new(), Vec::new(), false);
    while !closed {
        for (_, completion) in take(&mut ring, 1) {
            match completion {
                Completion::Received(bytes) => arrived.extend_from_slice(&bytes),
                Completion::Sent(bytes, Ok(())) => returned = bytes,
                Completion::ReceiveEnded(End::Closed) => closed = true,
                other => panic!("{other:?}"),
            }
        }
    }
    assert!(arrived == message && returned == message);
}

#[test]
fn a_starved_receive_keeps_held_bytes_and_can_be_cancelled_without_loss() {
    let mut ring = Ring::new(4, 2, 2).unwrap();
    let (near, mut far) = pair();
    far.write_all(b"aabbcc").unwrap();
    let receive = ring.receive(&near, 0);
    let held = take(&mut ring, 2);
    ring.cancel(receive);
    assert!(matches!(take(&mut ring, 1)[..], [(0, Completion::ReceiveEnded(End::Cancelled))]));
    assert!(matches!(&held[0].1, Completion::Received(bytes) if **bytes == *b"aa"));

    drop(held);
    ring.receive(&near, 1);
    ring.cancel(receive); // Stale, though the new receive has its slot.
    assert!(matches!(&take(&mut ring, 1)[..], [(1, Completion::Received(c))] if **c == *b"cc"));
    drop(far);
    assert!(matches!(take(&mut ring, 1)[..], [(1, Completion::ReceiveEnded(End::Closed))]));
}

#[test]
fn more_operations_than_the_queue_holds_all_complete() {
    let mut ring = Ring::new(2, 64, 1).unwrap();
    let (near, mut far) = pair();
    (0..100).for_each(|token| _ = ring.send(&near, vec![9], token));
    let sent = take(&mut ring, 100);
    assert!(sent.iter().all(|(_, sent)| matches!(sent, Completion::Sent(_, Ok(())))));
    far.read_exact(&mut [0; 100]).unwrap();
}

#[test]
fn a_send_on_a_closed_socket_fails_and_returns_its_buffer() {
    let mut ring = Ring::new(2, 64, 1).unwrap();
    let (near, _far) = pair();
    near.shutdown(std::net::Shutdown::Both).unwrap();
    ring.send(&near, vec![1, 2], 0);
    assert!(
        matches!(&take(&mut ring, 1)[0].1, Completion::Sent(bytes, Err(_)) if bytes == &[1, 2])
    );
}

#[test]
fn a_durable_write_lands_at_its_offset() {
    let mut ring = Ring::new(2, 64, 1).unwrap();
    let file: Rc<File> = Rc::new(tempfile::tempfile().unwrap());
    let mut buffer = AlignedBuffer::new();
    buffer.extend_from_slice(b"log");
    buffer.resize(4096);
    ring.write_durably(&file, buffer, 8192, 0);
    assert!(matches!(take(&mut ring, 1)[..], [(0, Completion::Written(_, Ok(4096)))]));
    let mut found = [1; 4];
    file.read_exact_at(&mut found, 8192).unwrap();
    assert_eq!(&found, b"log\0");
}

#[test]
fn an_event_completes_only_once_signalled_and_polling_sees_it() {
    let mut ring = Ring::new(2, 64, 1).unwrap();
    let event = Rc::new(File::from(eventfd(0, EventfdFlags::CLOEXEC).unwrap()));
    let mut out = Vec::new();
    ring.read_event(&event, 3);
    ring.wait(Some(Duration::from_millis(1)), &mut out).unwrap();
    assert!(out.is_empty());
    (&*event).write_all(&1u64.to_ne_bytes()).unwrap();
    ring.wait(Some(Duration::ZERO), &mut out).unwrap();
    assert!(matches!(out[..], [(3, Completion::Event(Ok(())))]));
}

#[test]
fn dropping_the_ring_ends_its_operations_and_spares_held_bytes() {
    let mut ring = Ring::new(4, 64, 2).unwrap();
    let (near, mut far) = pair();
    far.write_all(b"kept").unwrap();
    ring.receive(&near, 0);
    let held = take(&mut ring, 1);
    ring.send(&near, vec![0; 32 << 20], 1);
    ring.submit().unwrap();
    drop(ring);
    assert_eq!(Rc::strong_count(&near), 1);
    assert!(matches!(&held[0].1, Completion::Received(bytes) if **bytes == *b"kept"));
}

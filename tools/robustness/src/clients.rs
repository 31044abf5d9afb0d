//! Whatever clients send, they get whole frames, others are served, and the log replays.

use std::time::Duration;

use zabra_proto::frame;
use zabra_proto::jute::Put;

use crate::MemoryDisk;
use crate::input::Choices;
use crate::member::{Member, handshake};
use crate::sample::REQUESTS;

pub fn client_frames(input: &[u8]) {
    let (mut choices, disk) = (Choices(input), MemoryDisk::default());
    let mut member = Member::start(&disk, 1, 1).expect("the disk is new");
    let mut clients = [(); 2].map(|()| member.open_session());
    member.exchange(clients[0], &REQUESTS[..9].concat());

    while !choices.is_spent() {
        let (client, mut bytes) = (&mut clients[choices.below(2)], Vec::new());
        if member.front.needs(*client).is_none_or(|needs| needs.close) {
            member.front.disconnect(*client);
            *client = member.open_session();
        }
        match choices.below(16) {
            0 => bytes.extend(choices.bytes()),
            1 => frame::write(&mut bytes, |out| {
                out.put(1).put(i32::from(choices.byte() as i8)).extend(choices.bytes())
            }),
            2 => {
                member.front.disconnect(*client);
                *client = member.connect();
                bytes = handshake();
                choices.edit(&mut bytes);
            }
            3 => member.pass(Duration::from_millis(20) * choices.byte().into()),
            4 => member.front.end_input(*client),
            kind => {
                bytes.clone_from(&REQUESTS[choices.below(REQUESTS.len())]);
                (0..kind % 3).for_each(|_| choices.edit(&mut bytes[4..]));
            }
        }
        // Some requests wait for the next, so that they are pipelined.
        let (first, rest) = bytes.split_at(choices.below(256).min(bytes.len()));
        member.front.receive(*client, first);
        if choices.below(4) == 0 {
            member.front.receive(*client, rest);
        } else {
            count_frames(&member.exchange(*client, rest));
        }
    }

    let newcomer = member.connect();
    let answers = member.exchange(newcomer, &[handshake(), REQUESTS[0].clone()].concat());
    assert_eq!(count_frames(&answers), 2, "a new client is not served");
    let (state, replayed) = (member.replica.state(), disk.inspector().salvage().expect("a log"));
    assert_eq!((replayed.kept(), replayed.state().digest()), (state.zxid(), state.digest()));
}

fn count_frames(mut bytes: &[u8]) -> usize {
    let count = std::iter::from_fn(|| frame::split(&mut bytes, usize::MAX).ok()?).count();
    assert!(bytes.is_empty(), "the output ends inside a frame");
    count
}

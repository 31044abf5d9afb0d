//! A member that forwards nonsense.

use zabra_sim::{Count, Verdict};
use zabra_zab::Payload;

use super::*;

#[test]
fn a_bad_length_in_a_forwarded_write_costs_only_that_link() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let (client, bystander) = (cluster.connect_to(b), cluster.connect_to(c));
        let (epoch, mut lengths) = (cluster.status(a).epoch, vec![i32::MAX, -7]);
        cluster.intercept(b, a, move |body| {
            if let Body::Submit { submissions: Payload(bytes), .. } = body
                && let Some(length) = lengths.pop()
            {
                // That of the credentials, which begin with the client's address.
                let at = bytes.windows(6).position(|six| six == b"\0\0\0\x02ip").unwrap() - 4;
                *bytes = [&bytes[..at], &length.to_be_bytes(), &bytes[at + 4..]].concat().into();
            }
            Verdict::Pass
        });
        let write = cluster.send(client, Op::create("/w", b""));
        cluster.write(bystander, Op::create("/other", b""));
        assert!(cluster.wait(client, write).unwrap().body.is_ok(), "it is sent again, intact");
        assert_eq!((cluster.status(a).epoch, cluster.count(Count::HangUps)), (epoch, 2));
    });
}

//! Sessions with more ephemeral nodes than one step may delete.

use zabra_proto::CreateMode;
use zabra_sim::{Habit, SHORT_SESSION_TIMEOUT};
use zabra_zab::Slices;

use super::*;

/// Each member needs longer for a close than `syncLimit` and `leaderTimeoutMs`.
const SLOW: Shape =
    Shape { slices: Slices { nodes: 1, interval: Duration::from_millis(30) }, ..THREE };
const NODES: usize = 12;

fn own_nodes(cluster: &mut Cluster, owner: ClientId) {
    cluster.write(owner, Op::create("/a", b""));
    let node = || Op::create_as(CreateMode::EphemeralSequential, "/a/", b"");
    (0..NODES).for_each(|_| _ = cluster.write(owner, node()));
}

fn is_staging(cluster: &Cluster, id: MemberId) -> bool {
    cluster.replica(id).is_some_and(|replica| replica.state().is_staging())
}

fn nodes_seen(cluster: &mut Cluster, client: ClientId) -> usize {
    let reply = cluster.call(client, Call::Children { path: "/a".into(), watch: true });
    u32::from_be_bytes(*reply.body.unwrap().first_chunk().unwrap()) as usize
}

#[test]
fn reads_and_heartbeats_go_on_during_a_large_close_and_writes_follow_it() {
    story(SLOW, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let [owner, writer, at_a, at_b] = [c, c, a, b].map(|id| cluster.connect_to(id));
        own_nodes(cluster, owner);
        let epoch = cluster.status(a).epoch;
        let close = cluster.send(owner, Call::CloseSession);
        cluster.run_until(|cluster| is_staging(cluster, a));
        let write = cluster.send(writer, Op::delete("/a"));
        for (id, reader) in [(a, at_a), (b, at_b)] {
            cluster.run_until(|cluster| is_staging(cluster, id));
            assert_eq!(nodes_seen(cluster, reader), NODES);
            assert!(is_staging(cluster, id) && cluster.reply(close).is_none());
        }
        assert!(cluster.wait(writer, write).unwrap().body.is_ok(), "the nodes went first");
        assert_eq!((cluster.status(a).epoch, cluster.learners(a)), (epoch, 2));
        assert!(cluster.has_stayed(at_a) && cluster.has_stayed(at_b));
    });
}

#[test]
fn a_large_close_happens_whole_wherever_a_crash_falls() {
    let slices = Slices { nodes: 2, interval: Duration::from_millis(2) };
    sweep(Shape { slices, ..THREE.forgetful() }, 60, |cluster, run| {
        let (a, [b, c]) = cluster.elect();
        let [owner, witness] = [b, b].map(|id| cluster.connect_to(id));
        own_nodes(cluster, owner);
        let close = cluster.send(owner, Call::CloseSession);
        cluster.run_for(Duration::from_millis(run / 2));
        let victim = [a, c][run as usize % 2];
        cluster.kill(victim);
        assert!([0, NODES].contains(&nodes_seen(cluster, witness)));
        cluster.start(victim);
        assert!(cluster.wait(owner, close).unwrap().body.is_ok());
        assert_eq!(nodes_seen(cluster, witness), 0);
    });
}

#[test]
fn a_session_that_is_heard_from_while_its_expiry_is_staged_lives_on() {
    story(SLOW, |cluster| {
        let (a, [b, _]) = cluster.elect();
        let owner = cluster.add_client(SHORT_SESSION_TIMEOUT);
        assert!(cluster.move_to(owner, b));
        own_nodes(cluster, owner);
        cluster.set_habit(owner, Habit::Silent);
        cluster.run_until(|cluster| is_staging(cluster, a));
        cluster.set_habit(owner, Habit::Idle);
        assert_eq!(nodes_seen(cluster, owner), NODES);
        cluster.run_for(3 * SHORT_SESSION_TIMEOUT);
        assert_eq!(nodes_seen(cluster, owner), NODES);
    });
}

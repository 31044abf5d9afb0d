//! Faults that have hurt other systems, each told as a story. The oracle watches all of them, so a
//! story asserts only what is particular to it.

mod amnesia;
mod bad_disks;
mod bad_forwarding;
mod catching_up;
mod clients;
mod elections;
mod hand_over;
mod large_closes;
mod leader_change;
mod membership;
mod observers;
mod restore;
mod sessions;
mod stuck;

use std::time::Duration;

use zabra_sim::{Call, ClientId, Cluster, Habit, Op, Seed, Shape, Ticket};
use zabra_zab::{Body, MemberId};

const THREE: Shape = Shape::voters(3);
const FIVE: Shape = Shape::voters(5);
/// Ample for a few round trips, and far less than any timeout.
const A_MOMENT: Duration = Duration::from_millis(40);

/// Tells a story under several timings. Each time, all members must agree with the model at the
/// end, and again after a power cut.
fn story(shape: Shape, tell: impl Fn(&mut Cluster)) {
    sweep(shape, 8, |cluster, _| tell(cluster));
}

/// The same for each number of steps below `limit`, so that a fault falls at every point in turn.
fn sweep(shape: Shape, limit: u64, tell: impl Fn(&mut Cluster, u64)) {
    for steps in 0..limit {
        println!("run {steps} of {shape:?}");
        let mut cluster = Cluster::new(shape, Seed(steps));
        tell(&mut cluster, steps);
        cluster.finish();
    }
}

/// A client that keeps writing and reading through `member`.
fn keep_busy(cluster: &mut Cluster, member: MemberId) -> ClientId {
    let client = cluster.connect_to(member);
    cluster.set_habit(client, Habit::Busy(Duration::from_millis(2)));
    client
}

fn is_proposal(body: &Body) -> bool {
    matches!(body, Body::Propose { .. })
}

/// Creates `/filler` if need be, and sets it so many times, one after the other.
fn fill(cluster: &mut Cluster, client: ClientId, writes: u32) {
    cluster.call(client, Op::create("/filler", b""));
    (0..writes)
        .for_each(|count| _ = cluster.write(client, Op::set("/filler", &count.to_be_bytes())));
}

/// Kills a follower, and writes until it will need a snapshot. Returns the leader, and that follower.
fn leave_one_behind(cluster: &mut Cluster) -> (MemberId, MemberId) {
    let (leader, [_, behind]) = cluster.elect();
    let client = cluster.connect_to(leader);
    cluster.kill(behind);
    fill(cluster, client, 40);
    cluster.run_for(3 * A_MOMENT);
    (leader, behind)
}

/// Has a write reach the leader's disk and no other. The leader stays cut off.
fn log_alone(cluster: &mut Cluster, leader: MemberId, client: ClientId, op: Op) {
    cluster.run_until_stable();
    cluster.isolate(leader);
    let before = cluster.last_on_disk(leader);
    cluster.send(client, op);
    cluster.run_until(|cluster| cluster.last_on_disk(leader) > before);
}

/// Gives `heir` the longest history and kills the leader, which then comes back as a follower.
fn pass_lead_to(cluster: &mut Cluster, heir: MemberId) {
    let leader = cluster.run_until_stable();
    if leader == heir {
        return;
    }
    let client = cluster.connect_to(leader);
    log_alone(cluster, leader, client, Op::create("/heirloom", b""));
    cluster.reconnect(leader, heir);
    cluster.run_until(|cluster| cluster.last_on_disk(heir) == cluster.last_on_disk(leader));
    cluster.kill(leader);
    cluster.break_links_to(leader);
    assert_eq!(cluster.run_until_stable(), heir);
    cluster.rejoin(leader);
    cluster.start(leader);
    cluster.run_until_stable();
}

/// Returns the ticket of the read.
fn sync_and_get(cluster: &mut Cluster, client: ClientId, path: &str) -> Ticket {
    cluster.send_all(client, [Call::Sync, Call::get(path)])[1]
}

/// The data that a read which is on its way comes back with.
#[track_caller]
fn data(cluster: &mut Cluster, client: ClientId, read: Ticket) -> Vec<u8> {
    cluster
        .wait(client, read)
        .expect("the connection holds")
        .data()
        .expect("the node exists")
        .into()
}

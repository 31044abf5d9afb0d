//! Changing who is in an ensemble, while it serves.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use zabra_proto::{ErrorCode, Request};

use crate::harness::*;

const CONFIG: &str = "/zookeeper/config";
const DYNAMIC: &str = "reconfigEnabled=true\nstandaloneEnabled=false\nskipACL=yes";

fn request(joining: &str, leaving: &str, members: &str, config_id: i64) -> Call {
    let [joining, leaving, members] =
        [joining, leaving, members].map(|text| (!text.is_empty()).then_some(text.as_bytes()));
    Request::Reconfig { joining, leaving, members, config_id }.into()
}

fn change(joining: &str, leaving: &str) -> Call {
    request(joining, leaving, "", -1)
}

fn id(index: usize) -> String {
    (index + 1).to_string()
}

/// Servers that have their ids, but no server lines yet.
fn spares(count: usize, config: &str) -> Cluster {
    let members = (0..count).map(|_| Server::prepare(Cores::OneThread, config)).collect();
    let cluster = Cluster { members };
    (0..count).for_each(|index| cluster.write_myid(index));
    cluster
}

/// `count` servers, of which the first `founders` run as an ensemble.
fn found(count: usize, founders: usize, config: &str) -> Cluster {
    let (mut cluster, founders) = (spares(count, config), Vec::from_iter(0..founders));
    founders.iter().for_each(|&index| launch(&mut cluster, index, &founders));
    cluster.leader_among(&founders);
    cluster
}

fn line(cluster: &Cluster, index: usize, role: &str) -> String {
    format!("{};{}", cluster.server_line(index, "127.0.0.1", role), cluster[index].address)
}

fn voter(cluster: &Cluster, index: usize) -> String {
    line(cluster, index, "participant")
}

fn launch(cluster: &mut Cluster, index: usize, listed: &[usize]) {
    let lines: Vec<_> = listed.iter().map(|&other| voter(cluster, other)).collect();
    cluster[index].configure(&lines.join("\n"));
    cluster[index].launch();
}

/// Starts a server that is in nobody's configuration but its own.
fn start_joiner(cluster: &mut Cluster, index: usize, members: &[usize]) {
    launch(cluster, index, &[members, &[index]].concat());
    cluster[index].wait_until_serving();
}

fn config_at(server: &Server) -> String {
    let mut client = server.connect();
    client.call(sync()).ok();
    client.call(get(CONFIG)).text().into()
}

/// What the server's files say, in the words of the config node.
fn config_in_files(server: &Server) -> Option<String> {
    let zoo_cfg = fs::read_to_string(server.path("zoo.cfg")).unwrap();
    let dynamic = zoo_cfg.lines().last()?.strip_prefix("dynamicConfigFile=")?;
    let (_, version) = dynamic.split_once("zoo.cfg.dynamic.")?;
    let is_settled = !server.path("zoo.cfg.dynamic.next").exists();
    is_settled.then(|| format!("{}\nversion={version}", fs::read_to_string(dynamic).unwrap()))
}

/// Waits until the config node and the files of all of `members` are alike, and returns that.
#[track_caller]
fn agreed(cluster: &Cluster, members: &[usize]) -> String {
    cluster.leader_among(members);
    same_configuration(cluster, members)
}

fn same_configuration(cluster: &Cluster, members: &[usize]) -> String {
    wait_for("one configuration everywhere", || {
        let text = config_at(&cluster[members[0]]);
        let agrees =
            |server| config_at(server) == text && config_in_files(server) == Some(text.clone());
        members.iter().all(|&index| agrees(&cluster[index])).then_some(text)
    })
}

#[track_caller]
fn assert_voters(cluster: &Cluster, members: &[usize]) {
    let lines: String = members.iter().map(|&index| voter(cluster, index) + "\n").collect();
    assert_eq!(agreed(cluster, members).split_once("version=").unwrap().0, lines);
}

/// Raises a node's version by one at a time, and moves to `refuge` whenever its server goes.
/// Returns the longest wait between two writes.
fn count_up(mut client: Client, refuge: &Mutex<SocketAddr>, worker: &Worker) -> Duration {
    let path = format!("/{}", client.session.id);
    client.call(create_ephemeral(&path)).ok();
    let (mut version, mut written_at, mut longest) = (0, Instant::now(), Duration::ZERO);
    for _ in worker.rounds() {
        if let Ok(reply) = client.send(set_if(&path, b"", version)).try_reply() {
            version = reply.stat().version;
            longest = longest.max(std::mem::replace(&mut written_at, Instant::now()).elapsed());
            worker.step();
            continue;
        }
        let resume = || Client::connect(*refuge.lock().unwrap(), client.session).ok();
        client = wait_for("another server", resume).expect("the session lives");
        let found = client.call(get(&path)).stat().version;
        assert!((version..=version + 1).contains(&found), "{found} after {version} writes");
        version = found;
    }
    longest
}

#[test]
fn all_three_members_are_replaced_under_steady_writes() {
    let mut cluster = found(6, 3, DYNAMIC);
    let (refuge, longest) = (Mutex::new(cluster[0].address), Mutex::new(Duration::ZERO));
    let write = |client, worker: &Worker| {
        let gap = count_up(client, &refuge, worker);
        let mut longest = longest.lock().unwrap();
        *longest = gap.max(*longest);
    };
    let mut members = vec![0, 1, 2];
    alongside([0, 1, 2].map(|index| cluster[index].connect()), write, |load| {
        for new in 3..6 {
            load.wait_for_steps(50);
            start_joiner(&mut cluster, new, &members);
            // The hardest case, whenever it can be had.
            let old = Some(cluster.leader_among(&members)).filter(|&leader| leader < 3);
            let old = old.unwrap_or(members[0]);
            cluster[new].connect().call(change(&voter(&cluster, new), &id(old))).ok();
            members.retain(|&index| index != old);
            members.push(new);
            *refuge.lock().unwrap() = cluster[new].address;
            load.wait_for_steps(50);
            cluster[old].stop();
        }
        load.wait_for_steps(50);
    });
    assert_voters(&cluster, &[3, 4, 5]);
    println!("the longest gap between two writes: {:.1?}", longest.lock().unwrap());
}

#[test]
fn one_member_grows_to_five_and_back() {
    let mut cluster = found(5, 1, DYNAMIC);
    let mut ledger = Ledger::create(&mut cluster[0].connect(), "/ledger");
    let all = [0, 1, 2, 3, 4];
    for new in 1..5 {
        start_joiner(&mut cluster, new, &all[..new]);
        let mut client = cluster[new].connect();
        client.call(change(&voter(&cluster, new), "")).ok();
        ledger.append(&mut client, 20);
    }
    assert_voters(&cluster, &all);
    // The newcomers are a quorum by themselves, and the others start from their rewritten files.
    [0, 1].into_iter().for_each(|index| cluster[index].kill());
    ledger.audit(&mut cluster[cluster.leader_among(&all[2..])].connect());
    cluster.start();

    let mut client = cluster[4].connect();
    for old in 0..4 {
        client.call(change("", &id(old))).ok();
        cluster[old].kill();
        ledger.append(&mut client, 20);
    }
    assert_voters(&cluster, &[4]);
    cluster[4].kill();
    cluster[4].start();
    ledger.audit(&mut cluster[4].connect());
}

#[test]
fn a_removed_server_starts_again_and_rejoins_members_that_have_forgotten_it() {
    let mut cluster = found(3, 3, DYNAMIC);
    let mut client = cluster[2].connect();
    client.call(change("", "1")).ok();
    assert_voters(&cluster, &[1, 2]);
    cluster[0].kill();
    cluster[0].start();
    client.call(change(&voter(&cluster, 0), "")).ok();
    assert_voters(&cluster, &[0, 1, 2]);
}

#[test]
fn ports_and_roles_change_without_a_restart() {
    let mut cluster = found(3, 3, DYNAMIC);
    let (leader, [demoted, other]) = cluster.roles();
    let mut client = cluster[leader].connect();
    let [old_client, new_client, quorum, election] =
        [0, 3, 4, 5].map(|n| cluster[leader].ports.address(n));
    let (quorum, election) = (quorum.port(), election.port());
    let moved = format!("server.{}=127.0.0.1:{quorum}:{election};{new_client}", id(leader));
    client.call(change(&format!("{moved},{}", line(&cluster, demoted, "observer")), "")).ok();

    cluster[leader].address = new_client;
    cluster[leader].wait_until_serving();
    wait_until("the demotion", || cluster[demoted].mode().is_some_and(|mode| mode == "observer"));
    for old in cluster.peer_addresses(leader).into_iter().chain([old_client]) {
        wait_until("the old port to close", || TcpStream::connect(old).is_err());
    }
    client.call(change(&voter(&cluster, demoted), "")).ok();
    assert_mentions(&agreed(&cluster, &[0, 1, 2]), &[&format!(":{quorum}:{election}:")]);

    cluster[other].kill();
    cluster[leader].kill();
    cluster[leader].start();
    cluster[demoted].connect().call(create("/after", b"")).ok();
}

#[test]
fn a_member_that_slept_through_the_changes_is_found_by_the_newcomers() {
    // The sleeper has the highest id, and knows nobody who still runs.
    let mut cluster = spares(5, DYNAMIC);
    [2, 3, 4].into_iter().for_each(|index| launch(&mut cluster, index, &[2, 3, 4]));
    assert_voters(&cluster, &[2, 3, 4]);
    cluster[4].kill();
    [0, 1].into_iter().for_each(|index| start_joiner(&mut cluster, index, &[2, 3, 4]));
    let members = [0, 1, 4].map(|index| voter(&cluster, index)).join(",");
    cluster[0].connect().call(request("", "", &members, -1)).ok();
    [2, 3].into_iter().for_each(|index| cluster[index].kill());
    cluster[4].start();
    assert_voters(&cluster, &[0, 1, 4]);
}

#[test]
fn a_refused_change_changes_nothing() {
    let cluster = found(5, 3, "reconfigEnabled=true\nskipACL=yes");
    let before = agreed(&cluster, &[0, 1, 2]);
    let absent = [3, 4].map(|index| voter(&cluster, index)).join(",");
    let clash = "server.8=no..such..host:1:2;2181,server.9=no..such..host:2:3;2181";
    let mut client = cluster[0].connect();
    for (call, error) in [
        (request("", "3", "", 7), ErrorCode::BadVersion),
        (change("nonsense", ""), ErrorCode::BadArguments),
        (change(clash, ""), ErrorCode::BadArguments),
        (change("", "2,3"), ErrorCode::BadArguments),
        (change(&absent, "2,3"), ErrorCode::NewConfigNoQuorum),
    ] {
        assert_eq!(client.call(call).error, Some(error));
    }
    assert_eq!(agreed(&cluster, &[0, 1, 2]), before);

    for (config, members, error) in [
        ("skipACL=yes", 2, ErrorCode::ReconfigDisabled),
        ("reconfigEnabled=true", 1, ErrorCode::Unimplemented),
        ("reconfigEnabled=true\nstandaloneEnabled=false", 2, ErrorCode::NoAuth),
    ] {
        let mut cluster = Cluster::prepare(Cores::OneThread, &vec!["participant"; members], config);
        cluster.start();
        let before = config_at(&cluster[0]);
        assert_eq!(cluster[0].connect().call(change("", "2")).error, Some(error));
        assert_eq!(config_at(&cluster[0]), before);
    }
}

#[test]
fn members_and_their_files_settle_after_the_leader_dies_in_mid_change() {
    let mut cluster = found(4, 3, DYNAMIC);
    start_joiner(&mut cluster, 3, &[0, 1, 2]);
    let (leader, followers) = cluster.roles();
    let mut client = cluster[leader].connect();
    followers.iter().for_each(|&index| cluster[index].freeze());
    client.send(change(&voter(&cluster, 3), "")).flush().unwrap();
    let next = cluster[leader].path("zoo.cfg.dynamic.next");
    wait_until("the pending change", || {
        fs::read_to_string(&next).is_ok_and(|text| text.contains("server.4="))
    });
    cluster[leader].kill();
    followers.iter().for_each(|&index| cluster[index].thaw());
    cluster.start();

    // Either outcome is right, and a second try makes them the same. The joiner may now lead.
    cluster.leader_among(&[0, 1, 2, 3]);
    same_configuration(&cluster, &[0, 1, 2]);
    cluster[leader].connect().call(change(&voter(&cluster, 3), "")).ok();
    assert_voters(&cluster, &[0, 1, 2, 3]);
}

#[test]
fn files_that_cannot_be_rewritten_cost_only_a_warning() {
    let mut cluster = spares(2, DYNAMIC);
    fs::create_dir(cluster[1].path("zoo.cfg.tmp")).unwrap();
    [0, 1].into_iter().for_each(|index| launch(&mut cluster, index, &[0, 1]));
    cluster[1].connect().call(change("", "1")).ok();
    cluster[1].connect().call(create("/alone", b"")).ok();
    wait_until("the warning", || cluster[1].output().contains("cannot rewrite"));
    cluster[0].kill();
    cluster[1].stop();
    assert_eq!(config_in_files(&cluster[1]), None);
    cluster[1].start();
    assert!(cluster[1].connect().sees("/alone"));
}

#[test]
fn edited_files_and_rolling_restarts_add_a_member_and_remove_one() {
    let mut cluster = found(4, 3, "");
    let mut ledger = Ledger::create(&mut cluster[0].connect(), "/ledger");
    launch(&mut cluster, 3, &[0, 1, 2, 3]);
    let (added, removed) = (voter(&cluster, 3), voter(&cluster, 0));
    let mut roll = |cluster: &mut Cluster, members: &[usize], edit: &dyn Fn(String) -> String| {
        for &index in members {
            cluster[index].stop();
            let zoo_cfg = cluster[index].path("zoo.cfg");
            fs::write(&zoo_cfg, edit(fs::read_to_string(&zoo_cfg).unwrap())).unwrap();
            cluster[index].start();
            ledger.append(&mut cluster[index].connect(), 10);
        }
    };
    roll(&mut cluster, &[0, 1, 2], &|text| text + &added);
    assert_mentions(&config_at(&cluster[0]), &[&added, &removed]);
    roll(&mut cluster, &[1, 2, 3], &|text| text.replace(&removed, ""));

    [0, 1].into_iter().for_each(|index| cluster[index].kill());
    ledger.audit(&mut cluster[cluster.leader_among(&[2, 3])].connect());
    assert!(!config_at(&cluster[2]).contains(&removed));
    assert!(!cluster[2].path("zoo.cfg.bak").exists());
}

/// Its scripts register each new pod as an observer before they start it. The readiness probe then
/// finds the role through the last line of `zoo.cfg`, removes the pod, and adds it as a voter.
#[test]
fn the_pravega_operator_grows_and_shrinks_an_ensemble() {
    let mut cluster = spares(3, &format!("{DYNAMIC}\ndynamicConfigFile=zoo.cfg.dynamic"));
    let start = |server: &mut Server, lines: &str| {
        fs::write(server.path("zoo.cfg.dynamic"), lines).unwrap();
        server.start();
    };
    let first = voter(&cluster, 0);
    start(&mut cluster[0], &first);
    let mut client = cluster[0].connect();
    for pod in [1, 2] {
        let observer = line(&cluster, pod, "observer");
        let reply = client.call(change(&observer, ""));
        start(&mut cluster[pod], reply.text().split_once("version=").unwrap().0);
        assert_eq!(cluster[pod].mode().unwrap(), "observer");
        assert_mentions(&wait_for("the files", || config_in_files(&cluster[pod])), &[&observer]);
        client.call(change("", &id(pod))).ok();
        client.call(change(&voter(&cluster, pod), "")).ok();
        assert_voters(&cluster, &[0, 1, 2][..=pod]);
    }
    for pod in [2, 1] {
        client.call(change("", &id(pod))).ok();
        cluster[pod].stop();
    }
    assert_voters(&cluster, &[0]);
}

#[test]
fn a_client_port_that_is_taken_is_opened_once_it_is_free() {
    let mut cluster = found(1, 1, DYNAMIC);
    let mut client = cluster[0].connect();
    cluster[0].address = cluster[0].ports.address(3);
    let squatter = TcpListener::bind(cluster[0].address).unwrap();
    client.call(change(&voter(&cluster, 0), "")).ok();
    wait_until("a warning", || cluster[0].output().contains("cannot listen for clients"));
    client.call(create("/meanwhile", b"")).ok();
    drop(squatter);
    assert!(cluster[0].connect().sees("/meanwhile"));
}

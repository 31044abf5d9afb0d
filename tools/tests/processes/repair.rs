//! Members whose files are damaged or gone, and members that are new.

use std::fs;

use crate::harness::*;

const PRECIOUS: [u8; 64] = [b'w'; 64];

fn flip_a_bit_of_the_write(server: &Server) {
    server.rot(PRECIOUS);
}

fn spoil_the_promise(server: &Server) {
    fs::write(server.path("data/zabra/identity"), "rotten").unwrap();
}

fn lose_the_log_disk(server: &Server) {
    fs::remove_dir_all(server.path("log")).unwrap();
}

fn wipe(server: &Server) {
    ["data/zabra", "log"].iter().for_each(|dir| fs::remove_dir_all(server.path(dir)).unwrap());
}

/// A stopped ensemble in which the first two members that it returns have a write, and the third not.
fn write_on_two_of_three() -> (Cluster, [usize; 3]) {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    let (leader, [follower, behind]) = cluster.roles();
    cluster[behind].stop();
    let mut client = cluster[leader].connect();
    client.call(create("/precious", &PRECIOUS)).ok();
    client.call(create("/later", b"")).ok();
    [follower, leader].into_iter().for_each(|index| cluster[index].stop());
    (cluster, [leader, follower, behind])
}

#[track_caller]
fn assert_none_serves(cluster: &mut Cluster, members: &[usize]) {
    members.iter().for_each(|&index| cluster[index].launch());
    wait_until("all to listen", || members.iter().all(|&i| cluster[i].ask("ruok") == "imok"));
    assert_stays("without a leader", || members.iter().all(|&i| cluster[i].mode().is_none()));
}

#[track_caller]
fn assert_all_have_the_write(cluster: &Cluster) {
    for member in &cluster.members {
        assert_eq!(member.connect().call(get("/precious")).data(), PRECIOUS);
    }
}

#[test]
fn a_damaged_member_votes_no_write_away_and_is_repaired() {
    for damage in [flip_a_bit_of_the_write, spoil_the_promise, lose_the_log_disk] {
        let (mut cluster, [_, damaged, behind]) = write_on_two_of_three();
        damage(&cluster[damaged]);
        assert_none_serves(&mut cluster, &[damaged, behind]);
        assert_mentions(&cluster[damaged].output(), &["casts no vote"]);

        cluster.start();
        assert_all_have_the_write(&cluster);
        let mut kept = fs::read_dir(cluster[damaged].path("data/zabra")).unwrap().flatten();
        assert!(kept.any(|file| file.file_name().to_string_lossy().starts_with("damaged-")));

        // It is a whole voter again, also after a restart.
        cluster.members.iter_mut().for_each(Server::stop);
        [damaged, behind].into_iter().for_each(|index| cluster[index].launch());
        assert!(cluster[cluster.leader_among(&[damaged, behind])].connect().sees("/later"));
    }
}

#[test]
fn a_damaged_majority_waits_with_its_files_untouched() {
    let (mut cluster, members @ [one, other, _]) = write_on_two_of_three();
    [one, other].into_iter().for_each(|index| flip_a_bit_of_the_write(&cluster[index]));
    let contents = |cluster: &Cluster| {
        let files = [one, other].map(|index| cluster[index].segments()).concat();
        files.into_iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>()
    };
    let before = contents(&cluster);
    assert_none_serves(&mut cluster, &members);
    assert!(contents(&cluster) == before);
}

#[test]
fn wiped_members_found_no_ensemble_beside_a_damaged_one() {
    let (mut cluster, members @ [damaged, one, other]) = write_on_two_of_three();
    flip_a_bit_of_the_write(&cluster[damaged]);
    cluster[damaged].launch();
    wait_until("imok", || cluster[damaged].ask("ruok") == "imok");
    for index in [one, other] {
        wipe(&cluster[index]);
        cluster[index].configure("initLimit=8");
    }
    assert_none_serves(&mut cluster, &[one, other]);
    assert_stays("without a leader", || members.iter().all(|&i| cluster[i].mode().is_none()));
}

#[test]
fn a_lone_survivor_fills_two_empty_members() {
    let (mut cluster, [_, one, other]) = write_on_two_of_three();
    [one, other].into_iter().for_each(|index| wipe(&cluster[index]));
    cluster.start();
    assert_all_have_the_write(&cluster);
}

#[test]
fn an_initialize_file_lets_an_empty_member_vote_once() {
    let (mut cluster, [survivor, wiped, _]) = write_on_two_of_three();
    wipe(&cluster[wiped]);
    fs::write(cluster[wiped].path("data/initialize"), "").unwrap();
    [survivor, wiped].into_iter().for_each(|index| cluster[index].launch());
    assert_eq!(cluster.leader_among(&[survivor, wiped]), survivor);
    assert!(cluster[wiped].connect().sees("/precious"));
    assert!(!cluster[wiped].path("data/initialize").exists());
}

#[test]
fn two_of_three_new_members_start_after_a_wait() {
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 3], "initLimit=10");
    [0, 1].into_iter().for_each(|index| cluster[index].launch());
    cluster[cluster.leader_among(&[0, 1])].connect().call(create("/precious", &PRECIOUS)).ok();
    cluster.start();
    assert_all_have_the_write(&cluster);
}

#[test]
fn a_standalone_server_grows_to_three_members_and_then_to_four() {
    let mut cluster = Cluster { members: vec![Server::standalone(Cores::OneThread, "")] };
    let mut client = cluster[0].connect();
    client.call(create("/precious", &PRECIOUS)).ok();
    client.call(create_ephemeral("/mine")).ok();
    for size in [3, 4] {
        let running = cluster.members.len();
        cluster.members.resize_with(size, || Server::prepare(Cores::OneThread, ""));
        let lines = (0..size).map(|index| cluster.server_line(index, "127.0.0.1", "participant"));
        let lines = lines.collect::<Vec<_>>().join("\n");
        for index in (0..size).rev() {
            cluster.write_myid(index);
            cluster[index].configure(&lines);
            if index < running {
                cluster[index].stop();
                cluster[index].start();
            } else {
                cluster[index].launch();
            }
        }
        cluster.start();
        assert_all_have_the_write(&cluster);
        client = cluster[size - 1].resume(client.session).expect("the session lives");
        assert!(client.sees("/mine"));
    }
}

use super::*;

const THREE: &str = "server.1=a:2888:3888;2181,server.2=b:2888:3888;2181,server.3=c:2888:3888;2181";
const LIMITS: Limits = Limits { min_voters: 2, several_addresses: false };

fn parse(text: &str) -> Membership {
    text.parse().unwrap()
}

fn edit(joining: &str, leaving: &str) -> Result<Membership, Invalid> {
    parse(THREE).edited(Edit::Incremental { joining, leaving }, LIMITS)
}

#[test]
fn the_text_is_zookeepers_and_parses_back() {
    let membership = parse(
        "server.17=b:1:2|a:3:4:Participant;5\n server.2 = [::1]:1:2;[::]:5,server.3=c:1:2:observer\n\
         group.1=2:17,weight.2=3,version=10000000a",
    );
    let text = "server.17=a:3:4|b:1:2:participant;0.0.0.0:5\n\
                server.2=[0:0:0:0:0:0:0:1]:1:2:participant;[0:0:0:0:0:0:0:0]:5\n\
                server.3=c:1:2:observer\n\
                group.1=17:2\nweight.17=1\nweight.2=3\nversion=10000000a";
    assert_eq!(membership.to_string(), text);
    assert_eq!(parse(text), membership);
}

#[test]
fn a_bad_line_is_named() {
    for (lines, key) in [
        ("server.x=a:1:2", "server.x"),
        ("server.4=a:1", "server.4"),
        ("server.4=a:1:1", "server.4"),
        ("server.4=a:1:2:judge", "server.4"),
        ("server.4=a:1:2:observer|b:1:2:participant", "server.4"),
        (&format!("server.4=a:1:2{}", "|b:1:2".repeat(16)), "server.4"),
        ("server.257=a:1:2", "server.257"),
        ("tickTime=1", "tickTime"),
        ("group.1=1:2", "server.3"),
        ("group.1=1:2:3:4", "group.1"),
        ("group.1=1:2,group.2=2:3", "group.2"),
        ("group.1=1:2:3,weight.1=0,weight.2=0,weight.3=0", "weight.1"),
    ] {
        assert_eq!(format!("{THREE},{lines}").parse::<Membership>().unwrap_err().key, key);
    }
}

#[test]
fn a_hierarchical_quorum_has_most_weight_in_most_groups() {
    let servers: String = (1..=8).map(|id| format!("server.{id}=h{id}:1:2,")).collect();
    let groups = "group.1=1:2:3,group.2=4:5:6,group.3=7,group.4=8,weight.1=3,weight.8=0";
    let membership = parse(&(servers + groups));
    let is_quorum = |ids: &[MemberId]| membership.is_quorum(|id| ids.contains(&id));
    assert!(is_quorum(&[1, 7]) && is_quorum(&[4, 5, 7]) && is_quorum(&[1, 5, 6]));
    assert!(!is_quorum(&[2, 3, 4, 7, 8]) && !is_quorum(&[1, 2, 3, 4, 8]));
}

#[test]
fn members_join_leave_and_change_roles_in_one_edit() {
    let next = edit("server.4=a:2888:3888;2181, 2=b:2888:3888:observer;2181", "1, 9").unwrap();
    assert_eq!(next.voters().collect::<Vec<_>>(), [3, 4]);
    assert!(next.observes(2) && next.server(1).is_none());
}

#[test]
fn an_edit_that_breaks_a_rule_is_refused() {
    for (joining, leaving) in [
        ("server.4=d:2888:3888", ""),
        ("server.4=A:3888:4888;2181", ""),
        ("server.4=d:1:2|e:1:2;2181", ""),
        ("server.4=d\ndataDir:1:2;2181", ""),
        ("", "one"),
        ("", "1,2"),
    ] {
        assert!(edit(joining, leaving).is_err(), "{joining} {leaving}");
    }
    let grouped = parse(&format!("{THREE},group.1=1:2:3"));
    assert!(grouped.edited(Edit::Incremental { joining: "", leaving: "" }, LIMITS).is_err());
    assert_eq!(grouped.edited(Edit::Whole(THREE), LIMITS), Ok(parse(THREE)));
}

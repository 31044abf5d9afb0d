//! SASL logins, certificates and the `ensemble` scheme.

use zabra_proto::ErrorCode::{AuthFailed, SessionClosedRequireAuth};
use zabra_proto::{Identity, Read, Request};

use super::rig::*;
use crate::auth::Authority;
use crate::front::Verdict;
use crate::state::testing::create;

const TOKEN: Request = Request::Sasl { token: b"hello" };

fn rig(authority: Authority) -> Rig {
    Rig::with(|settings| (settings.authority, settings.takes_logins) = (authority, true))
}

fn answer_login(rig: &mut Rig, client: Client, verdict: Verdict) -> Vec<Answer> {
    let front = &mut rig.fronts[client.core];
    let login = front.next_login().unwrap();
    assert_eq!((login.connection, &login.token[..]), (client.id, &b"hello"[..]));
    front.answer_login(client.id, verdict);
    rig.settle();
    rig.answers(client)
}

fn identities(rig: &mut Rig, client: Client) -> Vec<String> {
    let show = |me: &Identity| format!("{}:{}", me.scheme.escape_ascii(), me.id.escape_ascii());
    let answer = rig.ask(client, Request::Read(Read::WhoAmI));
    answer.get::<Vec<Identity>>().iter().map(show).collect()
}

#[test]
fn requests_behind_a_login_wait_for_it_and_run_under_its_identity() {
    let enforced_schemes = vec!["sasl".into()];
    let mut rig = rig(Authority { enforced_schemes, ..Authority::default() });
    let client = rig.open(0);
    assert_eq!(rig.exchange(client, &[TOKEN, TOKEN, write(create("/a"))]), []);
    let answers = answer_login(&mut rig, client, Verdict::Challenge(b"who?".into()));
    assert_eq!((answers.len(), answers[0].text()), (1, "who?"));
    let accepted = Verdict::Accepted { user: "ann".into(), token: None };
    assert_eq!(errors(&answer_login(&mut rig, client, accepted)), [None, None]);
    assert_eq!(identities(&mut rig, client), ["ip:127.0.0.1", "sasl:ann"]);
}

#[test]
fn nothing_behind_a_failed_login_runs_unless_the_operator_allows_it() {
    let lenient = Authority { keeps_failed_logins: true, ..Authority::default() };
    let strict = Authority { enforced_schemes: vec!["sasl".into()], ..lenient.clone() };
    for (authority, expected) in [
        (Authority::default(), &[Some(AuthFailed)][..]),
        (strict, &[Some(SessionClosedRequireAuth)]),
        (lenient, &[None, None]),
    ] {
        let mut rig = rig(authority);
        let client = rig.open(0);
        rig.send(client, &[TOKEN, write(create("/a"))]);
        assert_eq!(errors(&answer_login(&mut rig, client, Verdict::Refused)), expected);
        assert_eq!(rig.leader.state.head().node(b"/a").is_some(), expected.len() == 2);
    }
}

#[test]
fn a_certificate_gives_an_identity_that_no_packet_can_claim() {
    let mut rig = rig(Authority { super_subject: Some("CN=root".into()), ..Authority::default() });
    let [certified, other] = [0, 1].map(|core| rig.open(core));
    rig.fronts[0].identify(certified.id, "CN=root");
    let claim = Request::Auth { scheme: b"x509", credentials: b"CN=root" };
    assert_eq!([certified, other].map(|one| rig.ask(one, claim).error()), [None, Some(AuthFailed)]);
    assert_eq!(identities(&mut rig, certified), ["ip:127.0.0.1", "super:", "x509:CN=root"]);
}

#[test]
fn a_client_of_another_ensemble_is_sent_away_without_an_answer() {
    let ensemble_names = Some(vec!["main".into()]);
    let mut rig = rig(Authority { ensemble_names, ..Authority::default() });
    for (name, is_welcome) in [("main", true), ("", true), ("test", false)] {
        let client = rig.open(0);
        let request = Request::Auth { scheme: b"ensemble", credentials: name.as_bytes() };
        assert_eq!(rig.exchange(client, &[request]).len(), usize::from(is_welcome));
        assert_eq!(rig.needs(client).close, !is_welcome);
    }
}

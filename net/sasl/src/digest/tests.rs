use super::*;

/// The example in section 4 of RFC 2831.
const IMAP: Service = Service { realm: "elwood.innosoft.com", uri: "imap/elwood.innosoft.com" };
const NONCE: &str = "OA6MG9tEQGm2hh";
const ANSWER: &str = "charset=utf-8,username=\"chris\",realm=\"elwood.innosoft.com\",\
    nonce=\"OA6MG9tEQGm2hh\",nc=00000001,cnonce=\"OA6MHXh6VqTrRk\",\
    digest-uri=\"imap/elwood.innosoft.com\",response=d388dad90d4bbd760a152321f2143af7,qop=auth";
const SERVER_PROOF: &[u8] = b"rspauth=ea40f60335c427b5527b84dbabcdfffd";

fn users() -> Users {
    Users { service: IMAP, passwords: [("chris".into(), "secret".into())].into() }
}

fn answer(user: &str, password: &str) -> (Vec<u8>, ServerProof) {
    let account = Account { service: IMAP, user: user.into(), password: password.into() };
    account.answer(&users().challenge(NONCE), "OA6MHXh6VqTrRk").unwrap()
}

#[test]
fn both_sides_match_the_rfcs_example() {
    let (token, expected) = answer("chris", "secret");
    assert_eq!(token, ANSWER.as_bytes());
    let (proven, proof) = users().verify(NONCE, &token).unwrap();
    assert_eq!((proven.name.as_str(), proof.as_slice()), ("chris", SERVER_PROOF));
    assert_eq!(expected.check(&proof), Ok(()));
}

#[test]
fn a_server_that_lacks_the_password_is_found_out() {
    let (_, expected) = answer("chris", "another");
    for token in [SERVER_PROOF, b"", b"rspauth="] {
        assert_eq!(expected.check(token), Err(LoginError::UnprovenServer));
    }
}

#[test]
fn an_unknown_user_fails_with_any_password() {
    for password in ["secret", ""] {
        let refusal = users().verify(NONCE, &answer("ev\"e\n", password).0).err().unwrap();
        assert_eq!(refusal.to_string(), r#"there is no user "ev\"e\n" in the JAAS file"#);
    }
}

#[test]
fn an_answer_serves_for_one_challenge_and_one_service() {
    assert!(users().verify("another", ANSWER.as_bytes()).is_err());
    assert!(Users { service: PEERS, ..users() }.verify(NONCE, ANSWER.as_bytes()).is_err());
}

#[test]
fn an_altered_answer_fails() {
    let additions =
        ["-conf", ",username=\"x\"", ",authzid=\"super\"", ",x", ",x=\"", &",".repeat(5000)];
    let longer = additions.map(|more| format!("{ANSWER}{more}"));
    let shorter = (0..ANSWER.len() - ",qop=auth".len()).map(|length| ANSWER[..length].to_owned());
    for token in shorter.chain(longer) {
        assert!(users().verify(NONCE, token.as_bytes()).is_err(), "{token}");
    }
}

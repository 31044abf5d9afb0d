//! Access control lists and identities.

use zabra_proto::{ErrorCode, perms};

use super::Call;
use crate::client::{AclEntry, Error};
use crate::failure::Outcome;
use crate::shell::Shell;
use crate::walk;

const LETTERS: [(char, i32); 5] = [
    ('c', perms::CREATE),
    ('d', perms::DELETE),
    ('r', perms::READ),
    ('w', perms::WRITE),
    ('a', perms::ADMIN),
];

pub fn get(shell: &mut Shell, call: &Call) -> Outcome {
    let (acl, stat) = shell.client.get_acl(call.path())?;
    for entry in &acl {
        shell.console.out(describe(entry));
    }
    call.show_stat(shell, &stat)
}

pub fn set(shell: &mut Shell, call: &Call) -> Outcome {
    let acl = parse(&call.operands[1], |warning| shell.console.err(warning));
    let version = call.version()?;
    if !call.has("R") {
        let stat = shell.client.set_acl(call.path(), &acl, version)?;
        return call.show_stat(shell, &stat);
    }
    Ok(walk::step_by_step(&shell.client, call.path(), false, |path| {
        match shell.client.set_acl(path, &acl, version) {
            // zkCli goes on after a refusal, and prints it with no line break.
            Err(refusal @ Error::Refused { .. }) => shell.console.print(&refusal.to_string()),
            outcome => _ = outcome?,
        }
        Ok(())
    })?)
}

pub fn add_auth(shell: &mut Shell, call: &Call) -> Outcome {
    let (scheme, secret) = match (call.operands[0].as_str(), call.operand(1)) {
        // zkCli sends null, which a server refuses as it does an unknown scheme. An empty secret
        // would be accepted, and give an identity that anybody can have.
        ("digest", None) => ("", ""),
        (scheme, secret) => (scheme, secret.unwrap_or_default()),
    };
    match shell.client.add_auth(scheme, secret) {
        // zkCli does not wait for the verdict: the AuthFailed event is the only sign.
        Err(error) if error.is(ErrorCode::AuthFailed) => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub fn who_am_i(shell: &mut Shell, _: &Call) -> Outcome {
    let identities = shell.client.who_am_i()?;
    shell.console.out("Auth scheme: User");
    for (scheme, user) in identities {
        shell.console.out(format!("{scheme}: {user}"));
    }
    Ok(())
}

/// Reads `scheme:id:perms[,...]`. What makes no sense is left out, with a warning.
pub fn parse(text: &str, mut warn: impl FnMut(String)) -> Vec<AclEntry> {
    let entries = text.trim_end_matches(',');
    if entries.is_empty() && !text.is_empty() {
        return Vec::new();
    }
    let mut acl = Vec::new();
    for entry in entries.split(',') {
        // An id may hold colons, as a digest and an IPv6 address do.
        let parts =
            entry.split_once(':').and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once(':')?)));
        let Some((scheme, (id, letters))) = parts else {
            warn(format!("{entry} does not have the form scheme:id:perm"));
            continue;
        };
        let mut perms = 0;
        for letter in letters.chars() {
            match LETTERS.iter().find(|(known, _)| *known == letter) {
                Some((_, bit)) => perms |= bit,
                None => warn(format!("Unknown perm type: {letter}")),
            }
        }
        acl.push(AclEntry { scheme: scheme.into(), id: id.into(), perms });
    }
    acl
}

/// The stray quotes and the line break are how Java prints an identity.
fn describe(AclEntry { scheme, id, perms }: &AclEntry) -> String {
    let escape = |text: &str| {
        let reserved = ['%', '\0', '\n', '\r', ',', '}'];
        reserved
            .iter()
            .fold(text.to_string(), |text, &c| text.replace(c, &format!("%{:02X}", c as u8)))
    };
    let letters = LETTERS.iter().filter(|(_, bit)| perms & bit != 0).map(|(letter, _)| letter);
    format!("'{},'{}\n: {}", escape(scheme), escape(id), letters.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_may_hold_colons() {
        let acl = parse("digest:me:hash=:rwc,ip:::1:a,", |warning| panic!("{warning}"));
        let shown: Vec<_> = acl.iter().map(describe).collect();
        assert_eq!(shown, ["'digest,'me:hash=\n: crw", "'ip,'::1\n: a"]);
    }

    #[test]
    fn nonsense_is_left_out_with_a_warning() {
        let mut warnings = Vec::new();
        let acl = parse("world:r,world:anyone:rx", |warning| warnings.push(warning));
        assert_eq!(acl.iter().map(|entry| entry.perms).collect::<Vec<_>>(), [perms::READ]);
        let expected = ["world:r does not have the form scheme:id:perm", "Unknown perm type: x"];
        assert_eq!(warnings, expected);
    }
}

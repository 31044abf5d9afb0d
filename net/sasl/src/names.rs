//! Kerberos names, and the ids that they become in ACLs.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{LoginError, SetupError};

/// `name[/host]@REALM`, or anything without an `@`, which is all `name`.
pub(crate) struct Principal<'a> {
    pub name: &'a str,
    pub host: Option<&'a str>,
    pub realm: Option<&'a str>,
}

impl Principal<'_> {
    pub fn parse(text: &str) -> Result<Principal<'_>, LoginError> {
        let Some((parts, realm)) = text.split_once('@') else {
            return Ok(Principal { name: text, host: None, realm: None });
        };
        let (name, host) = parts.split_once('/').map_or((parts, None), |(n, h)| (n, Some(h)));
        if realm.contains(['/', '@']) || host.is_some_and(|host| host.contains('/')) {
            return Err(LoginError::BadName(text.into()));
        }
        Ok(Principal { name, host, realm: Some(realm) })
    }
}

/// The principal of the member on `host`, given `quorum.auth.kerberos.servicePrincipal`.
pub fn peer_principal(pattern: &str, host: &str) -> String {
    pattern.replace("/_HOST", &format!("/{}", host.to_lowercase()))
}

/// How the name that a client has proved becomes its `sasl` id.
pub struct Naming {
    rules: Vec<Rule>,
    remove_host: bool,
    remove_realm: bool,
}

enum Rule {
    /// Keeps the first part of names in the default realm.
    Default,
    Custom {
        components: usize,
        format: String,
        only: Option<Regex>,
        edit: Option<Edit>,
    },
}

struct Edit {
    from: Regex,
    to: String,
    everywhere: bool,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern")
}

static RULE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) ^ (?: DEFAULT | RULE: \[ (?<components>[0-9]{1,4}) : (?<format>[^\]]*) \]
          (?: \( (?<only>[^)]*) \) )? (?: s/ (?<from>[^/]*) / (?<to>[^/]*) / (?<g>g)? )? )",
    )
});

/// `$1`, or in a replacement also a character behind a backslash.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$([0-9]+)|\\(.)"));

impl Naming {
    /// From `security.auth_to_local`, `kerberos.removeHostFromPrincipal` and
    /// `kerberos.removeRealmFromPrincipal`.
    pub fn new(
        auth_to_local: &str,
        remove_host: bool,
        remove_realm: bool,
    ) -> Result<Naming, SetupError> {
        let mut rules = Vec::new();
        let mut rest = auth_to_local.trim();
        while !rest.is_empty() {
            let error = |problem| SetupError::Rule { rule: rest.into(), problem };
            let found = RULE.captures(rest).ok_or_else(|| error("it is malformed".into()))?;
            rules.push(Rule::new(&found).map_err(|bad| error(bad.to_string()))?);
            rest = rest[found[0].len()..].trim_start();
        }
        Ok(Naming { rules, remove_host, remove_realm })
    }

    /// A name that no rule shortens stays whole, so that it cannot pass for a local one.
    pub(crate) fn id(&self, proven: &str, default_realm: &str) -> Result<String, LoginError> {
        let Principal { name, host, realm: Some(realm) } = Principal::parse(proven)? else {
            return Ok(proven.into());
        };
        let parts: Vec<&str> = [realm, name].into_iter().chain(host).collect();
        let short = self.rules.iter().find_map(|rule| rule.apply(&parts, default_realm));
        let Some(mut id) = short.filter(|short| !short.contains(['/', '@'])) else {
            return Ok(proven.into());
        };
        if let Some(host) = host.filter(|_| !self.remove_host) {
            id.extend(["/", host]);
        }
        if !self.remove_realm {
            id.extend(["@", realm]);
        }
        Ok(id)
    }
}

impl Rule {
    fn new(found: &Captures) -> Result<Rule, Box<dyn std::error::Error>> {
        let part = |name| found.name(name).map(|part| part.as_str());
        let Some(components) = part("components") else { return Ok(Rule::Default) };
        let components = components.parse()?;
        let format = found["format"].to_owned();
        let is_part = |text: &str| {
            let digits = text.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
            digits.parse().is_ok_and(|index: usize| index <= components)
        };
        if !format.split('$').skip(1).all(is_part) {
            return Err(format!("its format may use only $0 to ${components}").into());
        }
        let only = part("only").map(|only| Regex::new(&format!("^(?:{only})$"))).transpose()?;
        let edit = part("from").map(Regex::new).transpose()?.map(|from| Edit {
            from,
            to: replacement(&found["to"]),
            everywhere: part("g").is_some(),
        });
        Ok(Rule::Custom { components, format, only, edit })
    }

    /// `parts` are the realm and then the components, as a format numbers them.
    fn apply(&self, parts: &[&str], default_realm: &str) -> Option<String> {
        let Rule::Custom { components, format, only, edit } = self else {
            return (parts[0] == default_realm).then(|| parts[1].into());
        };
        if parts.len() != components + 1 {
            return None;
        }
        let name = REFERENCE.replace_all(format, |found: &Captures| {
            let index = found.get(1).and_then(|index| index.as_str().parse::<usize>().ok());
            index.map_or(&found[0], |index| parts[index]).to_owned()
        });
        if only.as_ref().is_some_and(|only| !only.is_match(&name)) {
            return None;
        }
        let Some(Edit { from, to, everywhere }) = edit else { return Some(name.into()) };
        let edited =
            if *everywhere { from.replace_all(&name, to) } else { from.replace(&name, to) };
        Some(edited.into())
    }
}

/// Turns a replacement in Java's notation into the `regex` crate's.
fn replacement(java: &str) -> String {
    let translate = |found: &Captures| match found.get(1) {
        Some(group) => format!("${{{}}}", group.as_str()),
        None => found[2].replace('$', "$$"),
    };
    REFERENCE.replace_all(java, translate).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_and_realm_go_only_from_names_that_a_rule_knows() {
        for (remove_host, remove_realm, id) in [
            (false, false, "hbase/h1@HOME"),
            (true, false, "hbase@HOME"),
            (false, true, "hbase/h1"),
            (true, true, "hbase"),
        ] {
            let naming = Naming::new("DEFAULT", remove_host, remove_realm).unwrap();
            assert_eq!(naming.id("hbase/h1@HOME", "HOME").unwrap(), id);
            assert_eq!(naming.id("hbase/h1@AWAY", "HOME").unwrap(), "hbase/h1@AWAY");
            assert_eq!(naming.id("bob/x", "HOME").unwrap(), "bob/x");
            assert!(naming.id("a/b/c@HOME", "HOME").is_err());
        }
    }

    #[test]
    fn the_first_rule_that_fits_decides() {
        let rules = r"RULE:[2:$1@$0](rm@.*)s/.*/yarn/ RULE:[1:$1@$0](.*@AD)s/(.*)@.*/$1_ad\$/
            RULE:[2:$2;$1](admin;.*)s/[a;]/-/gRULE:[1:$1@$0](odd@.*) DEFAULT";
        let naming = Naming::new(rules, true, true).unwrap();
        for (name, id) in [
            ("rm/h1@HOME", "yarn"),
            ("farm/h1@HOME", "farm"),
            ("kim@AD", "kim_ad$"),
            ("kim@ADX", "kim@ADX"),
            ("ann/admin@AD", "-dmin--nn"),
            ("odd@HOME", "odd@HOME"),
        ] {
            assert_eq!(naming.id(name, "HOME").unwrap(), id);
        }
    }

    #[test]
    fn bad_rules_are_named() {
        for rule in ["RULES", "RULE:[1:$2]", "RULE:[1:$]", "RULE:[1:$1]([)"] {
            let error = Naming::new(&format!("DEFAULT {rule}"), false, false).err().unwrap();
            assert!(error.to_string().contains(&format!("{rule:?}")), "{error}");
        }
    }

    #[test]
    fn a_peers_host_fills_the_pattern() {
        assert_eq!(peer_principal("zk/_HOST", "Zk1.Example"), "zk/zk1.example");
        assert_eq!(peer_principal("zkquorum/localhost", "zk1"), "zkquorum/localhost");
    }
}

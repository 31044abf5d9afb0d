//! Connect strings, chroots, and the reasons why a path is refused.

use zabra_proto::path;

use super::Error;

const DEFAULT_PORT: u16 = 2181;

/// A parsed `host:port[,host:port...][/chroot]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub servers: Vec<(String, u16)>,
    pub chroot: Chroot,
}

impl Address {
    pub fn parse(text: &str) -> Result<Address, String> {
        let (hosts, chroot) = text.split_at(text.find('/').unwrap_or(text.len()));
        let chroot = if chroot == "/" { "" } else { chroot };
        if !chroot.is_empty() {
            check_path(chroot).map_err(|error| format!("Bad chroot in {text}: {error}"))?;
        }
        let hosts = hosts.split(',').map(str::trim).filter(|host| !host.is_empty());
        match hosts.map(server).collect::<Option<Vec<_>>>() {
            Some(servers) if !servers.is_empty() => {
                Ok(Address { servers, chroot: Chroot(chroot.into()) })
            }
            _ => Err(format!("Bad server \"{text}\": expected host:port[,host:port...][/chroot]")),
        }
    }
}

fn server(text: &str) -> Option<(String, u16)> {
    let (host, port) = match text.strip_prefix('[') {
        Some(rest) => rest.split_once(']').map(|(ip, port)| (ip, port.trim_start_matches(':')))?,
        None => text.rsplit_once(':').unwrap_or((text, "")),
    };
    let port = if port.is_empty() { DEFAULT_PORT } else { port.parse().ok()? };
    Some((if host.is_empty() { "localhost" } else { host }.into(), port))
}

/// The node that the user sees as `/`. Empty for the real root.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chroot(String);

impl Chroot {
    pub fn to_server(&self, path: &str) -> String {
        if path == "/" && !self.0.is_empty() { self.0.clone() } else { [&self.0, path].concat() }
    }

    /// A path outside the chroot, such as that of the configuration node, is left as it is.
    pub fn to_user<'a>(&self, path: &'a str) -> &'a str {
        match path.strip_prefix(&self.0) {
            Some("") => "/",
            Some(inside) if inside.starts_with('/') => inside,
            _ => path,
        }
    }
}

pub fn check_path(text: &str) -> Result<(), Error> {
    if path::is_valid(text.as_bytes()) { Ok(()) } else { Err(Error::BadPath(fault(text))) }
}

/// Says what is wrong with a path that is not valid.
fn fault(text: &str) -> String {
    if text.is_empty() {
        return "Path length must be > 0".into();
    } else if !text.starts_with('/') {
        return "Path must start with / character".into();
    } else if text.ends_with('/') {
        return "Path must not end with / character".into();
    }
    let forbidden = |c: char| !path::is_valid(format!("/x{c}").as_bytes());
    let mut start = 1;
    for name in text[1..].split('/') {
        let (reason, offset) = match name.chars().enumerate().find(|&(_, c)| forbidden(c)) {
            Some((offset, '\0')) => ("null character not allowed", offset),
            Some((offset, _)) => ("invalid character", offset),
            None if name.is_empty() => ("empty node name specified", 0),
            None if name == "." || name == ".." => ("relative paths not allowed", name.len() - 1),
            None => {
                start += name.chars().count() + 1;
                continue;
            }
        };
        return format!("Invalid path string \"{text}\" caused by {reason} @{}", start + offset);
    }
    format!("Invalid path string \"{text}\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connect_string_names_servers_and_a_chroot() {
        let address = Address::parse("a:1, b,[::1]:3,[::2]/x/y").unwrap();
        let servers: Vec<_> = address.servers.iter().map(|(h, p)| (h.as_str(), *p)).collect();
        assert_eq!(servers, [("a", 1), ("b", 2181), ("::1", 3), ("::2", 2181)]);
        assert_eq!(address.chroot, Chroot("/x/y".into()));
        assert_eq!(Address::parse("a/").unwrap().chroot, Chroot::default());
        for bad in ["", "/x", "a:port", "a:70000", "[::1", "a/x/"] {
            assert!(Address::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_chroot_maps_paths_both_ways() {
        let chroot = Chroot("/zoo".into());
        for (user, server) in [("/", "/zoo"), ("/a", "/zoo/a")] {
            assert_eq!(chroot.to_server(user), server);
            assert_eq!(chroot.to_user(server), user);
        }
        assert_eq!(chroot.to_user("/zookeeper/config"), "/zookeeper/config");
    }

    #[test]
    fn a_bad_path_is_explained_with_its_place() {
        for (path, ending) in [
            ("/é//b", "empty node name specified @3"),
            ("/a/../b", "relative paths not allowed @4"),
            ("/a/b\u{1}", "invalid character @4"),
            ("/\0", "null character not allowed @1"),
            ("/a/", "must not end with / character"),
        ] {
            let message = check_path(path).unwrap_err().to_string();
            assert!(message.ends_with(ending), "{message}");
        }
    }
}

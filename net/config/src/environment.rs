//! Settings from the variables that ZooKeeper's scripts read, above all Java's `-D` flags.

use crate::keys::{CREATE_DIRECTORIES, LOG_DIR};

/// The properties that ZooKeeper reads without the prefix `zookeeper.`, by how they begin.
const WITHOUT_PREFIX: &[&str] = &[
    "jute.maxbuffer",
    "readonlymode.enabled",
    "znode.container.",
    "java.security.auth.login.config",
    "java.security.krb5.conf",
];

/// A setting that is not in the file.
pub struct Flag {
    pub variable: &'static str,
    pub key: String,
    pub value: String,
}

#[derive(Default)]
pub struct Environment {
    /// Of two with one key, the later wins.
    pub flags: Vec<Flag>,
    /// The names of `-D` flags that are meant for the JVM or a library.
    pub foreign: Vec<String>,
}

/// The value of an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn of_this_process(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into())
}

impl Environment {
    pub fn for_server(variables: Variables) -> Environment {
        let mut found = Environment::default();
        for (variable, key, value) in [
            ("ZOO_LOG_DIR", LOG_DIR.name, None),
            ("ZOO_DATADIR_AUTOCREATE_DISABLE", CREATE_DIRECTORIES.name, Some("false")),
        ] {
            if let Some(given) = variables(variable).filter(|given| !given.is_empty()) {
                let value = value.map_or(given, String::from);
                found.flags.push(Flag { variable, key: key.into(), value });
            }
        }
        found.with_flags(variables, "SERVER_JVMFLAGS")
    }

    pub fn for_client(variables: Variables) -> Environment {
        Environment::default().with_flags(variables, "CLIENT_JVMFLAGS")
    }

    /// ZooKeeper's scripts split at white space and know no quotes, and put `JVMFLAGS` last.
    fn with_flags(mut self, variables: Variables, own: &'static str) -> Environment {
        for variable in [own, "JVMFLAGS"] {
            let words = variables(variable).unwrap_or_default();
            for flag in words.split_whitespace().filter_map(|word| word.strip_prefix("-D")) {
                let (property, value) = flag.split_once('=').unwrap_or((flag, ""));
                match key_of(property) {
                    Some(key) => {
                        self.flags.push(Flag { variable, key: key.into(), value: value.into() });
                    }
                    None => self.foreign.push(property.into()),
                }
            }
        }
        self
    }
}

/// The key that a Java system property stands for.
pub fn key_of(property: &str) -> Option<&str> {
    let is_bare = WITHOUT_PREFIX.iter().any(|start| property.starts_with(start));
    property.strip_prefix("zookeeper.").or(is_bare.then_some(property))
}

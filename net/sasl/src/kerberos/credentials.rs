//! Where keys and tickets come from, as a section's `Krb5LoginModule` says.
//!
//! Each login fetches them afresh. So a replaced keytab counts at once, and the library renews a
//! ticket when it is due, with no thread of ours.

use std::fs::File;
use std::sync::{Mutex, PoisonError};

use super::exchange::{Accepting, Initiating};
use super::gssapi::{Credential, Library, Usage};
use crate::jaas::Section;
use crate::names::Principal;
use crate::{LoginError, SetupError};

/// A principal whose keys are in a keytab.
struct Keytab {
    principal: String,
    /// In the library's notation.
    name: String,
}

impl Keytab {
    /// Checks that the keys are there, without asking the KDC.
    fn new(library: &'static Library, section: &Section) -> Result<Keytab, SetupError> {
        let principal = (section.option("principal"))
            .ok_or_else(|| section.error("name the principal whose keys are in the keytab."))?;
        let name = section.option("keyTab").unwrap_or("/etc/krb5.keytab");
        let prefixes = ["file://", "file:", "FILE:", "WRFILE:"];
        let file = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        File::open(file).map_err(|error| {
            section.error(format!("cannot read the keytab {file}: {error}. Check keyTab."))
        })?;
        let keytab = Keytab { principal: principal.into(), name: format!("FILE:{file}") };
        keytab.keys(library).map_err(|error| {
            section.error(format!(
                "the keytab {file} has no key for {principal}: {error}. `klist -k {file}` lists \
                 its principals."
            ))
        })?;
        Ok(keytab)
    }

    fn keys(&self, library: &'static Library) -> Result<Credential, LoginError> {
        library.credential(Some(&self.principal), Usage::Accept, &[(c"keytab", &self.name)])
    }

    /// Tickets stay in memory, apart from those of whoever runs the program.
    fn tickets(&self, library: &'static Library) -> Result<Credential, LoginError> {
        // Two threads that fill one cache at once can empty it under each other.
        static FILLING: Mutex<()> = Mutex::new(());
        let _turn = FILLING.lock().unwrap_or_else(PoisonError::into_inner);
        let cache = format!("MEMORY:{}", self.principal);
        let store = [(c"client_keytab", self.name.as_str()), (c"ccache", &cache)];
        library.credential(Some(&self.principal), Usage::Initiate, &store)
    }
}

fn library(section: &Section) -> Result<&'static Library, SetupError> {
    Library::get().map_err(|error| {
        section.error(format!(
            "Kerberos needs MIT's GSSAPI library: {error}. Install libgssapi-krb5-2 (Debian, \
             Ubuntu) or krb5-libs (Red Hat, Alpine)."
        ))
    })
}

/// The server's side.
pub struct Service {
    library: &'static Library,
    keytab: Keytab,
    default_realm: String,
}

impl Service {
    pub fn new(section: &Section) -> Result<Service, SetupError> {
        if !section.is_on("useKeyTab") {
            return Err(section.error("a server needs useKeyTab=true, keyTab and principal."));
        }
        let library = library(section)?;
        // The library completes a name with the default realm, if krb5.conf has one.
        let completed = library.complete("anyone").unwrap_or_default();
        let default_realm = completed.split_once('@').unwrap_or_default().1.into();
        Ok(Service { library, keytab: Keytab::new(library, section)?, default_realm })
    }

    pub fn default_realm(&self) -> &str {
        &self.default_realm
    }

    pub fn accept(&self) -> Result<Accepting, LoginError> {
        Ok(Accepting::new(self.keytab.keys(self.library)?))
    }
}

/// The client's side. As in Java, the ticket cache is tried before the keytab.
pub struct User {
    library: &'static Library,
    cache: Option<TicketCache>,
    keytab: Option<Keytab>,
}

/// What `kinit` has left. The library has defaults for both fields.
struct TicketCache {
    principal: Option<String>,
    name: Option<String>,
}

impl TicketCache {
    fn tickets(&self, library: &'static Library) -> Result<Credential, LoginError> {
        let store = self.name.as_deref().map(|name| (c"ccache", name));
        library.credential(self.principal.as_deref(), Usage::Initiate, store.as_slice())
    }
}

impl User {
    pub fn new(section: &Section) -> Result<User, SetupError> {
        let library = library(section)?;
        let cache = section.is_on("useTicketCache").then(|| TicketCache {
            principal: section.option("principal").map(Into::into),
            name: section.option("ticketCache").map(Into::into),
        });
        let keytab = section.is_on("useKeyTab").then(|| Keytab::new(library, section));
        if cache.is_none() && keytab.is_none() {
            return Err(section.error("set useKeyTab=true, or useTicketCache=true after kinit."));
        }
        Ok(User { library, cache, keytab: keytab.transpose()? })
    }

    pub fn initiate(&self, server: &str) -> Result<Initiating, LoginError> {
        let cached = self.cache.as_ref().map(|cache| cache.tickets(self.library));
        let tickets = match (cached, &self.keytab) {
            (None | Some(Err(_)), Some(keytab)) => keytab.tickets(self.library)?,
            (cached, _) => cached.expect("a user has a cache or a keytab")?,
        };
        let user = tickets.principal()?;
        let server = match Principal::parse(&user)?.realm {
            Some(realm) if !server.contains('@') => format!("{server}@{realm}"),
            _ => server.into(),
        };
        Ok(Initiating::new(tickets, server))
    }
}

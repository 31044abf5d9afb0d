//! The operator's JAAS file: named sections, each with login modules and their options.

mod syntax;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::SetupError;

const KERBEROS_MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule";

/// Kafka's module only holds a name and a password too, and its users write it here.
const PASSWORD_MODULES: [&str; 2] = [
    "org.apache.zookeeper.server.auth.DigestLoginModule",
    "org.apache.kafka.common.security.plain.PlainLoginModule",
];

/// A parsed JAAS file. Not `Debug`: it holds passwords.
pub struct Jaas {
    file: PathBuf,
    sections: HashMap<String, Vec<Module>>,
}

struct Module {
    class: String,
    options: HashMap<String, String>,
}

impl Jaas {
    /// Reads the file that `java.security.auth.login.config` names.
    pub fn read(file: &Path) -> Result<Jaas, SetupError> {
        let text = std::fs::read_to_string(file)
            .map_err(|error| SetupError::Unreadable { file: file.into(), error })?;
        Jaas::parse(file, &text)
    }

    /// `file` is only for messages.
    pub fn parse(file: &Path, text: &str) -> Result<Jaas, SetupError> {
        let sections = syntax::sections(text).map_err(|syntax::Mistake { line, expected }| {
            SetupError::Syntax { file: file.into(), line, expected }
        })?;
        Ok(Jaas { file: file.into(), sections })
    }

    /// Whether there is such a section, with anything in it.
    pub fn has(&self, section: &str) -> bool {
        self.sections.get(section).is_some_and(|modules| !modules.is_empty())
    }

    /// The section that a setting names, which must then exist, or else the usual one if it does.
    pub fn choose<'a>(&self, named: Option<&'a str>, usual: &'a str) -> Option<&'a str> {
        named.or(self.has(usual).then_some(usual))
    }

    pub(crate) fn section<'a>(&'a self, name: &'a str) -> Result<Section<'a>, SetupError> {
        if !self.has(name) {
            return Err(SetupError::NoSection { file: self.file.clone(), section: name.into() });
        }
        let section = Section { file: &self.file, name, modules: &self.sections[name] };
        let known = |class| class == KERBEROS_MODULE || PASSWORD_MODULES.contains(&class);
        match section.modules.iter().find(|module| !known(module.class.as_str())) {
            None => Ok(section),
            Some(Module { class, .. }) => Err(section.error(format!(
                "{class} is a Java class, which Zabra cannot run. Use {} or {KERBEROS_MODULE}.",
                PASSWORD_MODULES[0]
            ))),
        }
    }
}

/// A section whose modules are all known.
pub(crate) struct Section<'a> {
    file: &'a Path,
    name: &'a str,
    modules: &'a [Module],
}

impl Section<'_> {
    /// As in ZooKeeper, a section that has Kerberos uses nothing else.
    pub fn is_kerberos(&self) -> bool {
        self.modules.iter().any(|module| module.class == KERBEROS_MODULE)
    }

    fn modules_in_use(&self) -> impl Iterator<Item = &Module> {
        let kerberos = self.is_kerberos();
        self.modules.iter().filter(move |module| (module.class == KERBEROS_MODULE) == kerberos)
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        self.modules_in_use().find_map(|module| module.options.get(key)).map(String::as_str)
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.option(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The passwords of the `user_NAME` options, by name.
    pub fn users(&self) -> HashMap<String, String> {
        let options = self.modules_in_use().flat_map(|module| &module.options);
        options
            .filter_map(|(key, value)| Some((key.strip_prefix("user_")?.into(), value.clone())))
            .collect()
    }

    pub fn error(&self, problem: impl Into<String>) -> SetupError {
        let (file, section) = (self.file.into(), self.name.into());
        SetupError::Section { file, section, problem: problem.into() }
    }
}

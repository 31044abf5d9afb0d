//! The keys that nothing has read: meant for the JVM, idle in this configuration, or misspelt.

use crate::keys::{self, JAVA_ONLY, MANUAL_LABELS, matches};
use crate::settings::Settings;
use crate::tls::{CLIENTS, QUORUM, twin};

/// Wrong, missing, extra or swapped letters in a long key.
const MAX_SLIPS: usize = 3;

/// Warns of probable typos, and returns the other keys that have no effect.
pub fn sort_out(settings: &mut Settings) -> Vec<String> {
    let mut ignored = Vec::new();
    for key in settings.unused() {
        match intended(&key) {
            Some(meant) => settings.warn_of_typo(&key, &meant),
            None => ignored.push(key),
        }
    }
    ignored
}

/// The key of which this one is probably a misspelling.
pub fn intended(key: &str) -> Option<String> {
    let single = key.replacen(QUORUM, CLIENTS, 1);
    if matches(JAVA_ONLY, key) || keys::ALL.iter().any(|(name, _)| *name == single) {
        return None;
    }
    if let Some((_, meant)) = MANUAL_LABELS.iter().find(|(label, _)| *label == key) {
        return Some(meant.to_string());
    }
    let names = keys::ALL.iter().flat_map(|(name, _)| [name.to_string(), twin(QUORUM, name)]);
    let mut names: Vec<String> = names.collect();
    if let Some((_, number)) = key.rsplit_once('.').filter(|(_, end)| end.parse::<u32>().is_ok()) {
        let families = ["server", "group", "weight", "authProvider"];
        names.extend(families.map(|family| format!("{family}.{number}")));
    }
    if names.iter().any(|name| name == key) {
        return None;
    }
    // ZooKeeper adds the prefix itself, so one in the file is one too many.
    let written = key.strip_prefix("zookeeper.").unwrap_or(key).to_lowercase();
    let distance = |name: &String| strsim::osa_distance(&written, &name.to_lowercase());
    let similar = names.into_iter().filter(|name| name.len().abs_diff(written.len()) <= MAX_SLIPS);
    let nearest = similar.min_by_key(distance)?;
    (distance(&nearest) <= (nearest.len() / 6).clamp(1, MAX_SLIPS)).then_some(nearest)
}

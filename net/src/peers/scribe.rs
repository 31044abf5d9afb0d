//! Rewriting the configuration files after a reconfiguration.
//!
//! The log decides who is a member. So the files may lag, or be read-only, and no harm is done.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc;

use zabra_config::{FileChange, MemberFiles};
use zabra_engine::store::Disk;
use zabra_proto::Zxid;
use zabra_zab::Roster;

use crate::Files;
use crate::port::Place;

pub struct Scribe {
    pub files: MemberFiles,
    /// Of the membership that the files have.
    pub version: Zxid,
    /// Where the plain port for clients is.
    pub clients: Option<Place>,
}

impl Scribe {
    /// Runs for ever.
    pub fn run(mut self, rosters: &mpsc::Receiver<Roster>) {
        for roster in rosters {
            if let Err(error) = self.record(&roster) {
                tracing::warn!(
                    "cannot rewrite {} and the files beside it: {error}. They no longer show the \
                     membership, which this server takes from its data. Make their directory \
                     writable to have them follow.",
                    self.files.zoo_cfg.display()
                );
            }
        }
    }

    fn record(&mut self, Roster { committed, pending }: &Roster) -> io::Result<()> {
        let moved = committed.server(self.files.me).and_then(|me| me.client.clone());
        if let (Some(place), Some((host, port))) = (&mut self.clients, moved) {
            *place = Place { host, port };
        }
        // zoo.cfg may hold passwords.
        let permissions = fs::metadata(&self.files.zoo_cfg)?.permissions();
        // It is lower if the files have outlived their ensemble's data.
        if ![self.version, Zxid::ZERO].contains(&committed.version) {
            let client = self.clients.as_ref().map(|place| (&*place.host, place.port));
            let text = fs::read(&self.files.zoo_cfg)?;
            for change in self.files.for_committed(committed, &text, client) {
                make(change, &permissions)?;
            }
            self.version = committed.version;
        }
        make(self.files.for_pending(pending.as_deref()), &permissions)
    }
}

fn make(change: FileChange, permissions: &Permissions) -> io::Result<()> {
    let (path, bytes) = match change {
        FileChange::Remove(path) => return remove(&path),
        FileChange::Replace(path, bytes) => (path, bytes),
    };
    let mut temporary = path.clone();
    temporary.as_mut_os_string().push(".tmp");
    remove(&temporary)?;
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&temporary)?;
    file.write_all(&bytes)?;
    file.set_permissions(permissions.clone())?;
    file.sync_all()?;
    Files.rename(&temporary, &path)
}

fn remove(path: &Path) -> io::Result<()> {
    if path.exists() { fs::remove_file(path) } else { Ok(()) }
}

//! `/zookeeper/config`, whose data is the ensemble's membership.

use zabra_proto::{ErrorCode, EventType, Stat, Zxid, perms};

use super::check::Caller;
use super::{CONFIG_NODE, Draft, Rules, Stamp, State};
use crate::access::Credentials;
use crate::outcome::{Effect, Outcomes};
use crate::submission::{Command, LOCAL, Reconfig, Submission};
use crate::tree::{Body, Conflict};
use crate::txn::{Change, Header, Serial};

impl State {
    /// The text with every transaction applied, committed or not.
    pub fn config(&self) -> Option<&[u8]> {
        self.head().get(CONFIG_NODE)?.data()
    }

    /// The text, if it is a membership that was agreed on: its version is then the zxid that set it.
    /// What a client has written is none, and a client cannot write over one.
    pub fn agreed_config(&self) -> Option<&[u8]> {
        let node = self.head().get(CONFIG_NODE).filter(|node| node.meta.version == -1)?;
        let last_line = format!("\nversion={:x}", node.meta.mzxid);
        node.data().filter(|text| text.ends_with(last_line.as_bytes()))
    }

    /// Each text that a transaction has set since the last call, oldest first.
    #[inline]
    pub fn take_config_changes(&mut self) -> Vec<(Zxid, Vec<u8>)> {
        std::mem::take(&mut self.config_changes)
    }

    /// Orders a [`Command::Reconfig`]. `decide` knows the ensemble, and gives the new text.
    pub fn order_reconfig(
        &mut self,
        Stamp { zxid, time }: Stamp,
        serial: Serial,
        Submission { lane, session, command }: Submission,
        rules: Rules,
        draft: &mut Draft,
        decide: impl FnOnce(Reconfig) -> Result<String, ErrorCode>,
    ) {
        let Command::Reconfig { generation, xid, credentials, request } = command else {
            unreachable!("only a reconfig is ordered here")
        };
        let (credentials, previous) = (Credentials(credentials), self.zxid());
        let caller = Caller {
            session,
            is_local: generation == LOCAL,
            credentials,
            rules,
            previous,
            allowance: usize::MAX.into(),
        };
        let text = self.check_writer(session, generation).and_then(|()| {
            let text = decide(request)?;
            caller.needs(perms::WRITE, &self.existing(CONFIG_NODE)?).map(|()| text)
        });
        let change = match &text {
            Ok(text) => Change::Reconfig { config: text.as_bytes() },
            &Err(error) => Change::Failed { error },
        };
        let header = Header { zxid, time, session, xid, serial, lane };
        self.record(&header, change, &mut draft.txns, &mut draft.outcomes);
    }

    pub(super) fn set_config(
        &mut self,
        header: &Header,
        config: &[u8],
        outcomes: &mut Outcomes,
    ) -> Result<Stat, Conflict> {
        let body = Body { data: Some(Some(config)), acl: None };
        let node = self.tree.update(header.zxid, CONFIG_NODE, body, |meta| {
            (meta.mzxid, meta.mtime, meta.version) = (header.zxid.0, header.time, -1);
        })?;
        let event = EventType::DataChanged;
        outcomes.effect(Effect { event, path: CONFIG_NODE, acl: node.acl() });
        self.config_changes.push((header.zxid, config.to_vec()));
        Ok(node.meta.stat())
    }
}

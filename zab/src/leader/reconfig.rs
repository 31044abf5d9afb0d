//! What a leader puts into `/zookeeper/config`.

use zabra_engine::submission::Reconfig;
use zabra_membership::Edit;
use zabra_proto::{ErrorCode, Zxid};

use crate::member::Member;
use crate::peers::Peers;
use crate::{MemberId, Membership, Roster, Settings};

/// The text for the marker. With reconfiguration on, a membership that comes from the files enters
/// the history this way, and gets its version.
pub fn opening_text(member: &Member, marker: Zxid) -> String {
    let (latest, journal) = (member.roster().latest(), &member.journal);
    let is_agreed = journal.state.agreed_config() == Some(latest.to_string().as_bytes())
        && (member.roster().pending.is_some() || journal.memberships.proven().is_some());
    match member.settings.membership {
        None => String::new(),
        Some(_) if !member.settings.is_dynamic() => text_at(latest, Zxid::ZERO),
        Some(_) => text_at(latest, if is_agreed { latest.version } else { marker }),
    }
}

/// The text that `request` leads to at `zxid`, or ZooKeeper's error in ZooKeeper's order.
pub fn decide(
    settings: &Settings,
    peers: &Peers,
    roster: &Roster,
    in_sync: &[MemberId],
    request: Reconfig,
    zxid: Zxid,
) -> Result<String, ErrorCode> {
    let limits = settings.reconfig.ok_or(ErrorCode::ReconfigDisabled)?;
    settings.membership.as_ref().ok_or(ErrorCode::Unimplemented)?;
    // Such a member would go on by its files, and so by the wrong quorum.
    if let Some((id, _)) = peers.statuses().find(|(_, status)| status.version.is_none()) {
        tracing::info!("refusing a reconfig: member {id} runs without reconfigEnabled");
        return Err(ErrorCode::ReconfigDisabled);
    }
    if roster.pending.is_some() {
        return Err(ErrorCode::ReconfigInProgress);
    }
    if ![Zxid::NONE, roster.committed.version].contains(&Zxid(request.config_id as u64)) {
        return Err(ErrorCode::BadVersion);
    }
    let edit = match request.members {
        Some(_) => Edit::Whole(text(request.members)?),
        None => {
            Edit::Incremental { joining: text(request.joining)?, leaving: text(request.leaving)? }
        }
    };
    let next = roster.committed.edited(edit, limits).map_err(|invalid| {
        tracing::info!("refusing a reconfig: {:.300}", invalid.to_string());
        ErrorCode::BadArguments
    })?;
    if !next.is_quorum(|id| in_sync.contains(&id)) {
        tracing::info!("refusing a reconfig: members {in_sync:?} are in sync, and no quorum of it");
        return Err(ErrorCode::NewConfigNoQuorum);
    }
    Ok(text_at(&next, zxid))
}

fn text(field: Option<&[u8]>) -> Result<&str, ErrorCode> {
    str::from_utf8(field.unwrap_or_default()).or(Err(ErrorCode::BadArguments))
}

fn text_at(membership: &Membership, version: Zxid) -> String {
    let mut membership = membership.clone();
    membership.version = version;
    membership.to_string()
}

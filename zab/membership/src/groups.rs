//! Hierarchical quorums: more than half the weight, in more than half the groups that have any.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Invalid, MemberId, Membership, java_order};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Groups {
    /// The voters in each group.
    groups: BTreeMap<u32, Vec<MemberId>>,
    /// Every voter has one.
    weights: BTreeMap<MemberId, u32>,
}

impl Groups {
    pub fn new(
        mut groups: BTreeMap<u32, Vec<MemberId>>,
        mut weights: BTreeMap<MemberId, u32>,
        membership: &Membership,
    ) -> Result<Groups, Invalid> {
        let mut homes = BTreeMap::new();
        for (group, ids) in &mut groups {
            ids.sort_unstable();
            for &id in &*ids {
                let problem = match homes.insert(id, *group) {
                    Some(other) => format!("server.{id} is in group.{other} already"),
                    None if membership.votes(id) => continue,
                    None => format!("there is no participant server.{id}"),
                };
                return Err(Invalid::new(format!("group.{group}"), problem + "; take it out"));
            }
        }
        for id in membership.voters() {
            if !homes.contains_key(&id) {
                let remedy = "with groups or weights, every participant must be in a group.N line";
                return Err(Invalid::new(format!("server.{id}"), remedy));
            }
            weights.entry(id).or_insert(1);
        }
        let groups = Groups { groups, weights };
        match groups.weights.keys().next() {
            Some(id) if !groups.is_quorum(|_| true) => {
                Err(Invalid::new(format!("weight.{id}"), "give some participant a weight above 0"))
            }
            _ => Ok(groups),
        }
    }

    pub fn is_quorum(&self, agrees: impl Fn(MemberId) -> bool) -> bool {
        let weight = |id: &MemberId| u64::from(self.weights[id]);
        let (mut counted, mut won) = (0, 0);
        for ids in self.groups.values() {
            let whole: u64 = ids.iter().map(weight).sum();
            let agreeing: u64 = ids.iter().filter(|&&id| agrees(id)).map(weight).sum();
            counted += u32::from(whole > 0);
            won += u32::from(2 * agreeing > whole);
        }
        2 * won > counted
    }
}

impl fmt::Display for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let voters = java_order(self.groups.values().flatten().map(|&id| (id, ())));
        for (group, ids) in java_order(self.groups.iter().map(|(&group, ids)| (group, ids))) {
            let listed = voters.iter().filter(|(id, ())| ids.contains(id));
            let listed: Vec<_> = listed.map(|(id, ())| id.to_string()).collect();
            writeln!(f, "group.{group}={}", listed.join(":"))?;
        }
        let weights = java_order(self.weights.iter().map(|(&id, weight)| (id, weight)));
        weights.iter().try_for_each(|(id, weight)| writeln!(f, "weight.{id}={weight}"))
    }
}

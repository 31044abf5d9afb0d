//! The servers that workloads need. Those of one group share them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    Standalone,
    /// Stock has a small young generation, for short pauses.
    Tails,
    /// The same, and a snapshot is always being written.
    Snapshots,
    Ensemble,
    EnsembleTails,
    Footprint,
    Failover,
    Secure,
    Observers,
    LocalSessions,
    Shapes,
    Stress,
    EnsembleStress,
    Operations,
}

use Group::*;

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Standalone => "standalone",
            Tails | Snapshots | EnsembleTails => "tails",
            Ensemble => "ensemble",
            Footprint => "footprint",
            Failover => "failover",
            Secure => "tls",
            Observers => "observers",
            LocalSessions => "local-sessions",
            Shapes => "shapes",
            Stress => "stress",
            EnsembleStress => "ensemble-stress",
            Operations => "operations",
        }
    }

    pub fn voters(self) -> usize {
        match self {
            Ensemble | EnsembleTails | Failover | Observers | LocalSessions | EnsembleStress => 3,
            _ => 1,
        }
    }

    pub fn members(self) -> usize {
        self.voters() + if self == Observers { 2 } else { 0 }
    }

    /// What both products have in zoo.cfg for this group alone.
    pub fn keys(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Snapshots => &[("snapCount", "2000")],
            LocalSessions => &[("localSessionsEnabled", "true")],
            Operations => &[("extendedTypesEnabled", "true"), ("enforceQuota", "true")],
            _ => &[],
        }
    }

    /// Whether its workloads depend on members noticing each other's silence.
    pub fn needs_timeouts(self) -> bool {
        matches!(self, Failover | EnsembleStress)
    }
}

//! What the kernel allows a server.

use rustix::process::{Resource, getrlimit};

use super::{Finding, Kernel};
use crate::check_io_uring;

const ENOUGH_FILES: u64 = 16_384;
/// About what a server keeps back from its clients.
const OWN_FILES: u64 = 512;
const ENOUGH_BACKLOG: u32 = 4096;

pub fn io_uring(kernel: &Kernel) -> Finding {
    let release = kernel.text("proc/sys/kernel/osrelease").unwrap_or_default();
    match check_io_uring() {
        Ok(()) => Finding::fine("io_uring", format!("granted by Linux {release}")),
        Err(refusal) => Finding::failure("io_uring", refusal),
    }
}

pub fn open_files(max_connections: usize) -> Finding {
    let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let wanted = ENOUGH_FILES.max(max_connections as u64 + OWN_FILES);
    if limit >= wanted {
        return Finding::fine("open files", format!("the hard limit is {limit}"));
    }
    let text = format!(
        "the hard limit is {limit}, and each client takes one. Raise it to {wanted} or more with \
         LimitNOFILE in the systemd unit, or in /etc/security/limits.conf."
    );
    Finding::advice("open files", text)
}

pub fn backlog(kernel: &Kernel) -> Finding {
    match kernel.number::<u32>("proc/sys/net/core/somaxconn") {
        Some(length @ ..ENOUGH_BACKLOG) => {
            let text = format!(
                "only {length} connections can wait, and all clients of a lost member come at \
                 once. Run `sysctl -w net.core.somaxconn={ENOUGH_BACKLOG}`."
            );
            Finding::advice("backlog", text)
        }
        Some(length) => Finding::fine("backlog", format!("{length} connections can wait")),
        None => Finding::fine("backlog", "not visible from here"),
    }
}

pub fn swap(kernel: &Kernel) -> Finding {
    // The first line is a heading.
    let has_swap = kernel.text("proc/swaps").is_some_and(|table| table.lines().count() > 1);
    match kernel.number::<u32>("proc/sys/vm/swappiness").filter(|_| has_swap) {
        Some(swappiness @ 2..) => {
            let text = format!(
                "vm.swappiness is {swappiness}, and a member that waits for swap can lose its \
                 place. Run `sysctl -w vm.swappiness=1`, or use the systemd unit, which forbids it."
            );
            Finding::advice("swap", text)
        }
        Some(_) => Finding::fine("swap", "used only as a last resort"),
        None => Finding::fine("swap", "none"),
    }
}

//! Finds out whether the kernel grants io_uring, before a library panics over it.

use std::{fs, io};

use io_uring::IoUring;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// glommio refuses to start with less.
const MIN_LOCKED_MEMORY: u64 = 512 * 1024;

const RAISE_MEMLOCK: &str = "Raise RLIMIT_MEMLOCK with `ulimit -l 8192`, `LimitMEMLOCK=8M` in a \
                             systemd unit, or `docker run --ulimit memlock=8388608`.";

/// Why io_uring cannot be used, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum IoUringRefused {
    #[error(
        "Zabra needs io_uring, which the sysctl kernel.io_uring_disabled={0} forbids. Run \
         `sysctl -w kernel.io_uring_disabled=0`, or set it to 1 and kernel.io_uring_group to a \
         group of Zabra's user."
    )]
    Disabled(u8),
    #[error(
        "Zabra needs io_uring, which was refused: {0}. The usual cause is a seccomp profile, such \
         as a container runtime's default one. Use a profile that allows io_uring_setup, \
         io_uring_enter and io_uring_register. Failing that, check the SELinux or AppArmor policy \
         and that the kernel has CONFIG_IO_URING."
    )]
    Forbidden(io::Error),
    #[error("Zabra needs io_uring features that this kernel lacks: {0}. Use Linux 6.1 or later.")]
    OldKernel(io::Error),
    #[error("Zabra needs io_uring, which got no locked memory: {0}. {RAISE_MEMLOCK}")]
    NoMemory(io::Error),
    #[error(
        "Zabra needs 512 KiB of locked memory for io_uring, and is allowed {0} bytes. \
         {RAISE_MEMLOCK}"
    )]
    LowMemlock(u64),
    #[error("Zabra needs io_uring, and setting up a ring failed: {0}")]
    Other(io::Error),
}

/// Builds and enters a tiny ring of the kind that the hot cores use.
pub fn check_io_uring() -> Result<(), IoUringRefused> {
    probe().map_err(|error| diagnose(error, disabling_sysctl()))?;
    match getrlimit(Resource::Memlock).current {
        Some(limit) if limit < MIN_LOCKED_MEMORY => Err(IoUringRefused::LowMemlock(limit)),
        _ => Ok(()),
    }
}

/// Makes each of the three system calls, since a seccomp profile lists them one by one.
fn probe() -> io::Result<()> {
    let ring: IoUring = IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(2)?;
    ring.submitter().register_probe(&mut io_uring::Probe::new())?;
    ring.submit().map(drop)
}

/// Kernels before 6.6 have no such switch, which is the same as 0.
fn disabling_sysctl() -> u8 {
    let text = fs::read_to_string("/proc/sys/kernel/io_uring_disabled");
    text.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

fn diagnose(error: io::Error, sysctl: u8) -> IoUringRefused {
    match Errno::from_io_error(&error) {
        Some(Errno::PERM) if sysctl != 0 => IoUringRefused::Disabled(sysctl),
        Some(Errno::PERM | Errno::ACCESS | Errno::NOSYS) => IoUringRefused::Forbidden(error),
        Some(Errno::INVAL) => IoUringRefused::OldKernel(error),
        Some(Errno::NOMEM) => IoUringRefused::NoMemory(error),
        _ => IoUringRefused::Other(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_names_its_fix() {
        for (errno, sysctl, fix) in [
            (Errno::PERM, 2, "sysctl -w kernel.io_uring_disabled=0"),
            (Errno::PERM, 0, "seccomp"),
            (Errno::NOSYS, 1, "seccomp"),
            (Errno::INVAL, 0, "Linux 6.1"),
            (Errno::NOMEM, 0, "RLIMIT_MEMLOCK"),
        ] {
            let message = diagnose(errno.into(), sysctl).to_string();
            assert!(message.contains(fix), "{message}");
        }
    }
}

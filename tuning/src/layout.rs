//! From the `cores.*` keys and the host to a place for each thread.

use std::fmt;

use crate::Host;

/// Every connection thread follows every commit, so past this many, more of them cost writes more
/// than they give reads. `cores.connections` can ask for more.
const MAX_AUTOMATIC_CONNECTION_THREADS: usize = 8;

/// The size of the C library's CPU set.
const CPU_LIMIT: usize = 1024;

/// The `cores.*` keys. The default, with none set, leaves the layout to the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CoreRequest {
    pub pipeline: Option<usize>,
    /// One thread for each entry. A CPU may repeat.
    pub connections: Vec<usize>,
    pub background: Option<usize>,
}

impl CoreRequest {
    fn keys(&self) -> [(&'static str, &[usize]); 3] {
        [
            ("cores.pipeline", self.pipeline.as_slice()),
            ("cores.connections", &self.connections),
            ("cores.background", self.background.as_slice()),
        ]
    }
}

/// Where each thread runs: `Some(cpu)` is pinned, and `None` is left to the scheduler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub pipeline: Option<usize>,
    /// Empty when the pipeline's thread also serves the connections.
    pub connections: Vec<Option<usize>>,
    pub background: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{key} names CPU {cpu}, but this process may run only on CPUs {allowed:?}. Choose among \
     those, or widen its affinity (taskset, systemd's CPUAffinity, the container's cpuset)."
)]
pub struct LayoutError {
    pub key: &'static str,
    pub cpu: usize,
    pub allowed: Vec<usize>,
}

impl Layout {
    /// Pins only what `request` names, since the host may be shared.
    pub fn plan(request: &CoreRequest, host: &Host) -> Result<Layout, LayoutError> {
        for (key, cpus) in request.keys() {
            if let Some(&cpu) = cpus.iter().find(|cpu| !host.allowed_cpus.contains(cpu)) {
                return Err(LayoutError { key, cpu, allowed: host.allowed_cpus.clone() });
            }
        }
        let connections = if request.connections.is_empty() {
            vec![None; automatic_connection_threads(host.parallelism)]
        } else {
            request.connections.iter().copied().map(Some).collect()
        };
        Ok(Layout { pipeline: request.pipeline, connections, background: request.background })
    }
}

pub(crate) fn automatic_connection_threads(parallelism: usize) -> usize {
    match parallelism {
        // Waking another thread costs more than a second CPU gives back.
        0..=2 => 0,
        // A lone connection thread would add the wake-ups and serve no more reads.
        3 => 2,
        // One CPU is for the pipeline, and one for snapshots and the kernel's own work.
        cpus => (cpus - 2).min(MAX_AUTOMATIC_CONNECTION_THREADS),
    }
}

/// The lines of `zoo.cfg` that ask for this.
impl fmt::Display for CoreRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut keys = self.keys().into_iter().filter(|(_, cpus)| !cpus.is_empty());
        keys.try_for_each(|(key, cpus)| writeln!(f, "{key}={}", cpu_list(cpus)))
    }
}

/// Writes the kernel's notation.
pub(crate) fn cpu_list(cpus: &[usize]) -> String {
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// Reads the kernel's notation, such as `0,3-6`, keeping order and repeats.
pub fn parse_cpu_list(text: &str) -> Option<Vec<usize>> {
    let cpu = |text: &str| text.trim().parse::<usize>().ok().filter(|&cpu| cpu < CPU_LIMIT);
    let mut cpus = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        match (cpu(first), cpu(last)) {
            (Some(first), Some(last)) if first <= last => cpus.extend(first..=last),
            _ => return None,
        }
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(cpus: usize, parallelism: usize) -> Host {
        Host { allowed_cpus: (0..cpus).collect(), parallelism }
    }

    #[test]
    fn without_keys_the_quota_sets_the_size_and_nothing_is_pinned() {
        for (parallelism, threads) in [(1, 0), (2, 0), (3, 2), (4, 2), (8, 6), (64, 8)] {
            let layout = Layout::plan(&CoreRequest::default(), &host(64, parallelism));
            let connections = vec![None; threads];
            assert_eq!(layout, Ok(Layout { pipeline: None, connections, background: None }));
        }
    }

    #[test]
    fn each_entry_is_a_pinned_thread() {
        let request =
            CoreRequest { pipeline: Some(1), connections: vec![0, 1, 0], background: Some(0) };
        let connections = vec![Some(0), Some(1), Some(0)];
        let expected = Layout { pipeline: Some(1), connections, background: Some(0) };
        assert_eq!(Layout::plan(&request, &host(2, 2)), Ok(expected));
    }

    #[test]
    fn a_cpu_outside_the_mask_names_its_key() {
        let none = CoreRequest::default;
        for (key, request) in [
            ("cores.pipeline", CoreRequest { pipeline: Some(2), ..none() }),
            ("cores.connections", CoreRequest { connections: vec![0, 2], ..none() }),
            ("cores.background", CoreRequest { background: Some(2), ..none() }),
        ] {
            let error = Layout::plan(&request, &host(2, 2)).unwrap_err();
            assert!(error.to_string().starts_with(&format!("{key} names CPU 2")), "{error}");
        }
    }

    #[test]
    fn lists_keep_order_and_repeats() {
        assert_eq!(parse_cpu_list("3-6"), Some(vec![3, 4, 5, 6]));
        assert_eq!(parse_cpu_list("1, 0-1 ,0"), Some(vec![1, 0, 1, 0]));
        for bad in ["", "1,", "6-3", "-1", "1-2-3", "all", "0-99999999999"] {
            assert_eq!(parse_cpu_list(bad), None, "{bad}");
        }
    }
}

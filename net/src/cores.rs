//! Starting and placing threads. All use of glommio is here.

use std::ffi::CString;
use std::io;
use std::sync::{Arc, Mutex, mpsc};

use glommio::{LocalExecutorBuilder, Placement, PoolPlacement};

/// The least that glommio accepts. Its default would cost 10 MB a thread.
const IO_MEMORY: usize = 64 << 10;

/// Runs `task` as the one resident task of a new executor, pinned to `cpu` if there is one.
pub fn start(
    name: &str,
    cpu: Option<usize>,
    task: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let name = CString::new(name)?;
    let (started, has_started) = mpsc::channel();
    let executor = LocalExecutorBuilder::new(cpu.map_or(Placement::Unbound, Placement::Fixed))
        .name("idle")
        .io_memory(IO_MEMORY)
        .ring_depth(8)
        .blocking_thread_pool_placement(PoolPlacement::Unbound(1))
        .spawn(move || async move {
            // Only now, or the executor's idle helper would inherit the name.
            _ = started.send(rustix::thread::set_name(&name));
            task();
        })?;
    match has_started.recv() {
        Ok(named) => Ok(named?),
        Err(_) => Ok(executor.join()?),
    }
}

/// Starts a thread that spends its life blocked, and may run anywhere.
pub fn start_waiter(name: &str, task: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(task).map(drop)
}

/// Starts such threads to share one queue of jobs. Each has a worker of its own from `new_worker`.
pub fn start_pool<J: Send + 'static, W: FnMut(J) + Send + 'static>(
    name: &str,
    threads: usize,
    new_worker: impl Fn() -> W,
) -> io::Result<mpsc::Sender<J>> {
    let (jobs, queue) = mpsc::channel();
    let queue = Arc::new(Mutex::new(queue));
    for _ in 0..threads {
        let (queue, worker) = (queue.clone(), new_worker());
        let next = std::iter::from_fn(move || queue.lock().ok()?.recv().ok());
        start_waiter(name, move || next.for_each(worker))?;
    }
    Ok(jobs)
}

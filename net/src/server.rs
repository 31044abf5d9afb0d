//! Starting a server: recovery, then the threads and what joins them.

use std::sync::{Arc, mpsc};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use zabra_config::Config;
use zabra_engine::txn::Lane;
use zabra_tuning::{Host, Layout};
use zabra_zab::Replica;

use crate::background::Background;
use crate::clients::{self, Clients};
use crate::directories::Directories;
use crate::mail::{Doorbell, Mailbox};
use crate::monitor::{self, AuditLog, Monitor};
use crate::pipeline::{self, Pipeline, Segment};
use crate::reactor::Reactor;
use crate::recover::recover;
use crate::{ServeError, clock, cores, lane, logins, peers, settings};

/// Runs a server until SIGTERM or SIGINT, or until it cannot go on. Calls `ready` once the
/// data is loaded and every port is open, which may be before there is a quorum.
///
/// Its threads are left running, so the process should then end.
pub fn serve(config: Config, ready: impl FnOnce()) -> Result<(), ServeError> {
    let layout = Layout::plan(&config.cores, &Host::detect())?;
    zabra_tuning::check_io_uring()?;
    zabra_tuning::raise_file_limit();
    clients::grow_descriptor_table()?;
    let audit = AuditLog::open(config.audit_file.as_deref())?;
    let mut life = audit.life();
    let logins = logins::Workers::start(&config)?;
    let guard = peers::Guard::new(&config)?;
    let directories = Directories::claim(&config)?;
    let ports = clients::Ports::open(&config)?;
    let http_ports = monitor::Ports::open(&config)?;

    let (store, recovered) = recover(&config, &directories)?;
    let blank = recovered.log.blank_segments().map(|number| Segment::open(&store, number));
    let segments = blank.collect::<Result<_, _>>()?;
    let lanes = layout.connections.len().max(1) as Lane;
    let settings = settings::replica(&config, lanes);
    let mut replica = Replica::new(settings, recovered, clock::read(), clock::random_number())?;

    let config = Arc::new(config);
    let (ended, end) = mpsc::channel();
    let bell = Doorbell::new()?;
    let (mailbox, mail) = Mailbox::new(&bell);
    let (probes, asked) = mpsc::channel();
    let (mut mailboxes, front) = (Vec::new(), settings::front(&config, lanes, logins.is_some()));
    let mut plan_clients = |bell: &Arc<Doorbell>| {
        let (lane, (mailbox, mail)) = (mailboxes.len() as Lane, Mailbox::new(bell));
        mailboxes.push(mailbox);
        let (settings, reader) = (front.clone(), replica.reader());
        let logins = logins.as_ref().map(|workers| workers.desk(bell));
        let (probes, audit) = (probes.clone(), audit.clone());
        clients::Plan { lane, settings, reader, mail, probes, audit, logins }
    };

    let own_clients = layout.connections.is_empty().then(|| plan_clients(&bell));
    let (mut lane_ends, poll_time) = (Vec::new(), config.poll_time);
    for (index, &cpu) in layout.connections.iter().enumerate() {
        let (core_bell, ended) = (Doorbell::new()?, ended.clone());
        let (plan, (lane_end, core_end)) =
            (plan_clients(&core_bell), lane::connect(&bell, &core_bell));
        lane_ends.push(lane_end);
        cores::start(&format!("connections-{index}"), cpu, move || {
            let reactor = Reactor::new(core_bell, poll_time);
            let Err(error) = reactor.and_then(|reactor| Clients::new(plan).run(reactor, core_end));
            _ = ended.send(Err(error.into()));
        })?;
    }
    let plan = pipeline::Plan {
        replica,
        segments,
        poll_time,
        flush_delay: config.flush_delay,
        slow_flush: config.storage.slow_flush,
        background: Background::start(&store, layout.background, &mailbox)?,
        mail,
        lanes: lane_ends,
        own_clients,
        rosters: peers::connect(&config, guard, ports.plain(), &mailbox)?,
    };
    cores::start("pipeline", layout.pipeline, move || {
        Pipeline::run(plan, bell, |result| _ = ended.send(result));
    })?;

    stop_on_signals(mailbox.clone())?;
    Monitor::start(config.clone(), http_ports, audit, mailbox, mailboxes.clone(), asked)?;
    life.begin();
    ports.accept(&config, mailboxes)?;
    ready();

    let result = end.recv().expect("the pipeline says how it ended");
    ports.close();
    // A snapshot may still be under way, so the locks must last as long as the process.
    std::mem::forget(directories);
    result
}

fn stop_on_signals(pipeline: Mailbox<pipeline::Mail>) -> std::io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    cores::start_waiter("signals", move || {
        for _ in signals.forever() {
            tracing::info!("stopping");
            pipeline.post(pipeline::Mail::Stop);
        }
    })
}

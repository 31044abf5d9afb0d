//! Clients' SASL logins. Kerberos reads files, so their steps run on threads of their own.
//!
//! A login belongs to one connection. It travels to a worker with each token and comes back with
//! the verdict, so the workers keep nothing, and nothing of it outlasts the connection.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, mpsc};

use zabra_config::Config;
use zabra_engine::front::{Complaints, ConnectionId, Front, Login, Verdict};
use zabra_sasl::{Acceptor, Jaas, MAX_TOKEN, Naming, ServerLogin, SetupError, Step};

use crate::mail::{Doorbell, Mailbox};
use crate::{ServeError, clock, cores};

/// Several, so that one call that hangs holds up no other login.
const WORKERS: usize = 4;
/// How many steps a core may have at the workers. The rest wait where a close can remove them.
const MAX_AWAY: usize = 32;

/// The threads that all cores share.
pub struct Workers {
    acceptor: Acceptor,
    jobs: mpsc::Sender<(Job, Mailbox<Answer>)>,
}

struct Job {
    request: Login,
    login: ServerLogin,
}

struct Answer {
    connection: ConnectionId,
    login: ServerLogin,
    verdict: Verdict,
}

impl Workers {
    /// `None` if no JAAS file has a section for clients.
    pub fn start(config: &Config) -> Result<Option<Workers>, ServeError> {
        let Some(acceptor) = acceptor(config)? else {
            if config.enforced_schemes.iter().any(|scheme| scheme == "sasl") {
                tracing::warn!(
                    "SASL is required, but no client can log in. Name a file with a Server \
                     section in java.security.auth.login.config"
                );
            }
            return Ok(None);
        };
        tracing::info!("clients may log in with {}", acceptor.mechanism());
        let jobs = cores::start_pool("logins", WORKERS, || {
            let mut complaints = Complaints::default();
            move |(job, desk): (Job, Mailbox<Answer>)| desk.post(job.run(&mut complaints))
        })?;
        Ok(Some(Workers { acceptor, jobs }))
    }

    /// For the core that `bell` wakes.
    pub fn desk(&self, bell: &Arc<Doorbell>) -> Desk {
        let (mailbox, answers) = Mailbox::new(bell);
        Desk {
            workers: Workers { acceptor: self.acceptor.clone(), jobs: self.jobs.clone() },
            mailbox,
            answers,
            places: HashMap::new(),
            queue: BTreeMap::new(),
            turns: 0,
            away: 0,
        }
    }
}

/// Reads the JAAS file and checks its keytab, as a start does. Starts nothing.
pub fn acceptor(Config { sasl, .. }: &Config) -> Result<Option<Acceptor>, SetupError> {
    let Some(file) = &sasl.jaas_file else { return Ok(None) };
    let jaas = Jaas::read(file)?;
    let Some(section) = jaas.choose(sasl.section.as_deref(), "Server") else { return Ok(None) };
    let naming = Naming::new(&sasl.auth_to_local, sasl.remove_host, sasl.remove_realm)?;
    let super_password = sasl.super_password.as_ref().map(|password| password.expose());
    Acceptor::for_clients(&jaas, section, naming, super_password).map(Some)
}

impl Job {
    fn run(self, complaints: &mut Complaints) -> Answer {
        let Job { request: Login { connection, peer, token }, mut login } = self;
        let verdict = match login.step(&token) {
            Ok(Step::Challenge(token)) => Verdict::Challenge(token),
            Ok(Step::Done { token, identity }) => {
                tracing::debug!("{peer} has logged in as {:?}", identity.name);
                Verdict::Accepted { user: identity.name, token }
            }
            Err(error) => {
                complaints.warn(clock::now(), format_args!("{peer} failed to log in: {error}"));
                Verdict::Refused
            }
        };
        Answer { connection, login, verdict }
    }
}

/// One core's logins.
pub struct Desk {
    workers: Workers,
    mailbox: Mailbox<Answer>,
    answers: mpsc::Receiver<Answer>,
    places: HashMap<ConnectionId, Place>,
    /// By turn.
    queue: BTreeMap<u64, Job>,
    turns: u64,
    away: usize,
}

/// Where a connection's login is.
enum Place {
    /// Even one that has ended stays, so that a connection gets a single try.
    Here(ServerLogin),
    Queued {
        turn: u64,
    },
    Away,
}

impl Desk {
    /// Hands the front the verdicts that have come.
    pub fn deliver(&mut self, front: &mut Front) {
        while self.away > 0
            && let Ok(Answer { connection, login, verdict }) = self.answers.try_recv()
        {
            self.away -= 1;
            if let Some(place) = self.places.get_mut(&connection) {
                *place = Place::Here(login);
                front.answer_login(connection, verdict);
            }
        }
    }

    /// Hands the workers the front's new tokens. It must come last in a turn.
    pub fn collect(&mut self, front: &mut Front) {
        while let Some(request) = front.next_login() {
            // It may have been forgotten since it sent the token.
            if front.needs(request.connection).is_some() {
                self.enqueue(request);
            }
        }
        while self.away < MAX_AWAY
            && let Some((_, job)) = self.queue.pop_first()
        {
            self.away += 1;
            self.places.insert(job.request.connection, Place::Away);
            self.workers.jobs.send((job, self.mailbox.clone())).expect("the workers never end");
        }
    }

    fn enqueue(&mut self, mut request: Login) {
        // One byte too many gets the token refused, so there is no need to hold more.
        request.token.truncate(MAX_TOKEN + 1);
        request.token.shrink_to_fit();
        self.turns += 1;
        let turn = self.turns;
        let login = match self.places.insert(request.connection, Place::Queued { turn }) {
            None => self.workers.acceptor.start(),
            Some(Place::Here(login)) => login,
            Some(_) => unreachable!("the front waits for each verdict"),
        };
        self.queue.insert(turn, Job { request, login });
    }

    /// For a connection that has closed.
    pub fn forget(&mut self, connection: ConnectionId) {
        if let Some(Place::Queued { turn }) = self.places.remove(&connection) {
            self.queue.remove(&turn);
        }
    }
}

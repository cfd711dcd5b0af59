//! Wires the parts into a running daemon, and stops it again.

mod inside;
pub(crate) mod logging;
mod reload;
pub(crate) mod service;
mod worker;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use crate::broker::{Beginning, Broker, Hub, Phase, Staff};
use crate::config::{self, Endpoint, Listener};
use crate::doors::{Bound, Inherited, Office, Services};
use crate::federation::Federation;
use crate::journal::{self, Folder, OpenError};
use crate::multicast::{self, Multicast};
use crate::protocol::{Dialect, Failure, Reloaded};
use crate::sys::Backstage;
use crate::{Client, ClientError, ClientOptions, Config, ConfigError, blocking};
use reload::Reloader;
use worker::Worker;

/// How long suppliers' buffered input may take to read, from the start of a shutdown.
const DRAIN: Duration = Duration::from_secs(1);
/// When what is still queued becomes gap notices, which have until the end to be written.
const FLUSH: Duration = Duration::from_millis(4800);
const END: Duration = Duration::from_secs(5);
/// How long a thread has to report, and then to finish, before it is left behind.
const GRACE: Duration = Duration::from_millis(250);
/// That of the lane `low`.
const HANDSHAKE_PRIORITY: u8 = 20;

/// A daemon running on threads of its own. Dropping it stops it, as [`shutdown`](Self::shutdown) does.
///
/// ```
/// let config = harken::Config::from_toml("listen.url = 'tcp://127.0.0.1:0'")?;
/// let server = harken::Server::start(&config)?;
/// assert!(server.urls()[0].starts_with("tcp://127.0.0.1:"));
/// server.shutdown();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A panic on one of its threads aborts the process, so that no lane is ever dead in a daemon
/// that looks alive.
pub struct Server {
    broker: Arc<Broker>,
    workers: Vec<Worker>,
    /// `None` without a journal.
    staff: Option<Staff>,
    #[cfg(feature = "cluster")]
    node: Option<crate::cluster::Node>,
    urls: Vec<String>,
    reloader: Arc<Reloader>,
    /// `None` without a TLS listener.
    _handshakes: Option<Backstage>,
    _observatory: Backstage,
}

/// What a service manager gives a daemon besides its configuration.
#[derive(Default)]
pub(crate) struct Provisions {
    pub(crate) sockets: Vec<Inherited>,
    /// Where to listen, for the daemon's own user and root, with every permission.
    pub(crate) control: Option<PathBuf>,
}

/// Why a [`Server`] could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A listener could not have its address.
    #[error("cannot listen on {url}: {cause}{}", listen_hint(cause))]
    Listen {
        /// The listener.
        url: String,
        /// What the system said.
        cause: io::Error,
    },
    /// An activated socket is beyond loopback, and nothing says who may use it; or a node of a cluster has no journal.
    #[error(transparent)]
    Config(ConfigError),
    /// A lane's thread could not be started.
    #[error("cannot start a lane: {0}")]
    Thread(io::Error),
    /// The journal is in use, is of a newer format, or cannot be read.
    #[error("cannot open the journal in {}: {cause}", path.display())]
    Journal {
        /// Its folder.
        path: PathBuf,
        /// Why not.
        cause: String,
    },
}

fn journal_error(path: &Path) -> impl Fn(OpenError) -> StartError {
    |cause| StartError::Journal { path: path.to_owned(), cause: cause.to_string() }
}

fn listen_hint(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "; is another daemon running?",
        io::ErrorKind::PermissionDenied => {
            "; a port below 1024 needs CAP_NET_BIND_SERVICE, and a socket needs a writable folder"
        }
        _ => "",
    }
}

/// What `look` returns on each lane thread that answers by `deadline`. One may be stuck in a
/// costly regex, and must hold up neither the others nor the caller.
fn ask(broker: &Broker, deadline: Instant, look: impl Fn(&Hub) -> u64 + Copy + Send + 'static) -> Vec<u64> {
    gather(broker, deadline, move |hub, sender| _ = sender.send(look(hub)))
}

/// The same, for threads that may answer later, or drop the sender.
fn gather<T: Send + 'static>(
    broker: &Broker,
    deadline: Instant,
    begin: impl Fn(&Hub, Sender<T>) + Copy + Send + 'static,
) -> Vec<T> {
    let (sender, results) = std::sync::mpsc::channel();
    for (worker, _) in broker.workers() {
        let sender = sender.clone();
        broker.spawn(worker, move |hub| begin(hub, sender));
    }
    drop(sender);
    std::iter::from_fn(|| results.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()).collect()
}

impl Server {
    /// Binds every listener, recovers from the journal, and starts the lanes. Clients can connect once it returns.
    /// A node of a cluster refuses them with `unavailable` until it has joined.
    ///
    /// If `config` was [loaded](Config::load), `RELOAD` loads its path again.
    pub fn start(config: &Config) -> Result<Self, StartError> {
        Self::start_with(config, Provisions::default())
    }

    /// The same with no socket at all: neither the listeners of `config` nor the default ones. Only
    /// [`connect`](Self::connect) reaches it.
    pub fn start_without_listeners(config: &Config) -> Result<Self, StartError> {
        let mut closed = config.clone();
        closed.listeners.clear();
        Self::launch(&closed, Reloader::new(config), Provisions::default())
    }

    pub(crate) fn start_with(config: &Config, provisions: Provisions) -> Result<Self, StartError> {
        Self::launch(config, Reloader::new(config), provisions)
    }

    fn launch(
        config: &Config,
        reloader: Reloader,
        Provisions { mut sockets, control }: Provisions,
    ) -> Result<Self, StartError> {
        let reloader = Arc::new(reloader);
        let endpoints: Vec<Endpoint> = sockets.iter().map(|socket| socket.endpoint.clone()).collect();
        let mut config = config.clone();
        config.listeners = config.listeners_with(&endpoints).map_err(StartError::Config)?;
        let config = &config;
        if config.cluster.is_some() && config.journal_path().is_none() {
            let cause = "a node of a cluster needs a journal; give it [journal] path, or --journal";
            return Err(StartError::Config(ConfigError::without_place(cause)));
        }
        let claim =
            |path| Folder::claim(path).map_err(OpenError::from).and_then(|folder| folder.ok_or(OpenError::InUse));
        let folder = config.journal_path().map(|path| claim(path).map_err(journal_error(path))).transpose()?;
        let bind = |(listener, position): (&Listener, Option<usize>)| {
            Bound::new(listener, position, &mut sockets)
                .map_err(|cause| StartError::Listen { url: listener.address().to_string(), cause })
        };
        let control = control.map(|path| Listener::plain(Endpoint::Unix { path, mode: 0o600 }, config.lanes.normal()));
        let listeners = config.listeners.iter().zip((0..).map(Some)).chain(control.iter().zip([None]));
        let listeners = listeners.map(bind).collect::<Result<Vec<Bound>, _>>()?;
        let unfit = |own: &config::Multicast| {
            let url = format!("the multicast interface `{}`", own.network.interface);
            move |cause| StartError::Listen { url, cause }
        };
        let casting =
            config.multicast.as_ref().map(|own| multicast::bind(&own.network).map_err(unfit(own))).transpose()?;
        let epoch = format!("{:012x}", RandomState::new().hash_one(std::time::SystemTime::now()) >> 16);
        let (counters, (requests, requested)) =
            (listeners.iter().map(|bound| bound.counters().clone()), std::sync::mpsc::channel());
        let memory_lock =
            config.lock_memory.then(|| crate::sys::lock_memory().inspect_err(|refusal| tracing::warn!("{refusal}")));
        let beginning = match folder.zip(config.journal_path()) {
            None => Beginning::afresh(config, epoch),
            Some((folder, path)) => journal::open(Arc::new(folder), epoch)
                .and_then(|opened| match config.cluster {
                    Some(_) => Ok(Beginning::of_node(config, opened)?),
                    None => Ok(Beginning::recover(config, opened)?),
                })
                .map_err(journal_error(path))?,
        };
        let (broker, jobs) = Broker::new(config, beginning, counters.collect(), requests, memory_lock);
        let staff = Staff::start(&broker).map_err(StartError::Thread)?;
        reloader.serve(&broker, requested).and_then(|()| broker.porter.start()).map_err(StartError::Thread)?;
        let _observatory = broker.observatory.start().map_err(StartError::Thread)?;
        let has_tls = config.listeners.iter().any(|listener| listener.tls.is_some());
        let handshakes = has_tls.then(|| Backstage::start("handshakes", HANDSHAKE_PRIORITY));
        let handshakes = handshakes.transpose().map_err(StartError::Thread)?;
        let workers = broker.workers().zip(jobs).map(|((id, _), jobs)| Worker::start(&broker, id, jobs));
        let workers = workers.collect::<io::Result<Vec<Worker>>>().map_err(StartError::Thread)?;
        let start = |(own, socket)| Multicast::start(&broker, own, socket).map_err(unfit(own));
        let multicast = config.multicast.as_ref().zip(casting).map(start).transpose()?;
        reloader.start_actions(&broker, config).map_err(StartError::Thread)?;
        let urls = listeners.iter().map(|bound| bound.address().to_string()).collect();
        let office = Office::open(&broker, listeners.iter().any(|bound| bound.address().dialect == Dialect::Mqtt));
        let federation = Federation::start(&broker, config).map_err(StartError::Thread)?;
        reloader.keep(federation.clone(), multicast.clone());
        let services = Arc::new(Services { office, federation, multicast });
        for bound in listeners {
            let (lane, handshakes) = (bound.counters().lane, handshakes.as_ref().map(|thread| thread.handle.clone()));
            tracing::info!(url = %bound.address(), lane = %broker.lanes[lane].name, "listening");
            let services = services.clone();
            broker.spawn(broker.next_worker(lane), |hub| {
                let (own, listening) = (hub.clone(), hub.listening());
                hub.spawn(async move {
                    bound.serve(own, handshakes, services).await;
                    drop(listening);
                });
            });
        }
        Ok(Self {
            #[cfg(feature = "cluster")]
            node: config
                .cluster
                .as_ref()
                .map(|cluster| crate::cluster::Node::start(&broker, cluster))
                .transpose()
                .map_err(StartError::Thread)?,
            broker,
            workers,
            staff,
            urls,
            reloader,
            _handshakes: handshakes,
            _observatory,
        })
    }

    /// The listeners, with the ports that the system chose where the configuration said 0.
    pub fn urls(&self) -> &[String] {
        &self.urls
    }

    /// A client in this process, with every permission. It has no socket, and the events that it gets are
    /// not copied: each keeps its batch alive, and counted against `limits.memory`, until it is dropped or
    /// [detached](crate::Event::detached).
    pub async fn connect(&self) -> Result<Client, ClientError> {
        self.connect_with(&ClientOptions::default()).await
    }

    /// The same with a name, on a lane, or with a declared rate.
    pub async fn connect_with(&self, options: &ClientOptions) -> Result<Client, ClientError> {
        Client::over(inside::open(&self.broker), options).await
    }

    /// The same without `async`.
    pub fn connect_blocking(&self, options: &ClientOptions) -> Result<blocking::Client, ClientError> {
        blocking::Client::start(self.connect_with(options))
    }

    /// Changes to the rules, extractions, lists, time zone, declarations, gauges, users, certificates and actions of
    /// `config`, at one point in the order. Rules that have not changed keep their pending state. It blocks until that is done.
    ///
    /// In a cluster the rules change on all nodes. If this node cannot reach the log, the result has only the cause, in `warnings`.
    pub fn reload(&self, config: &Config) -> Reloaded {
        let failed = |failure: Failure| Reloaded { warnings: vec![failure.message], ..Reloaded::default() };
        self.reloader.apply(&self.broker, config).unwrap_or_else(failed)
    }

    /// Waits until its cluster has refused it for good, and tells why. Without a cluster it waits for ever.
    pub async fn refusal(&self) -> String {
        self.broker.refusal().await
    }

    /// As `RELOAD`. The outcome is logged.
    pub(crate) async fn reload_files(&self) {
        let _logged = self.broker.request_reload().await;
    }

    /// Ends once every lane thread has taken a turn, and has been in the ordered section.
    pub(crate) async fn probe(&self) {
        self.broker.on_each_worker(|hub| async move { drop(hub.broker.edition()) }).await;
    }

    /// Stops accepting, reads what has already arrived, and flushes consumers. Blocks until that
    /// is done, for up to 5 s, and then until the journal is closed.
    pub fn shutdown(self) {}

    /// Enters `phase`, and waits until nothing is `left` or `deadline` has come. Returns how much is.
    fn run_phase(&self, phase: Phase, deadline: Instant, left: fn(&Hub) -> usize) -> u64 {
        self.broker.workers().for_each(|(worker, _)| self.broker.spawn(worker, move |hub| hub.enter(phase)));
        let (count, mut last) = (|| ask(&self.broker, deadline, move |hub| left(hub) as u64), 0);
        while Instant::now() < deadline {
            // Twice, since a connection may have been between two threads.
            let counts = [count(), count()].concat();
            if counts.len() == 2 * self.workers.len() {
                last = counts.iter().sum::<u64>().div_ceil(2);
                if last == 0 {
                    break;
                }
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        last
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let start = Instant::now();
        self.broker.is_stopping.store(true, Relaxed);
        self.broker.record_stopping();
        if let suppliers @ 1.. = self.run_phase(Phase::Draining, start + DRAIN, Hub::readers) {
            tracing::warn!(suppliers, "stopping with input unread");
        }
        #[cfg(feature = "cluster")]
        self.node.iter().for_each(crate::cluster::Node::flush);
        self.run_phase(Phase::Flushing, start + FLUSH, Hub::connections);
        self.run_phase(Phase::Abandoning, start + END, Hub::connections);
        #[cfg(feature = "cluster")]
        drop(self.node.take());
        let deadline = Instant::now() + GRACE;
        let undelivered = ask(&self.broker, deadline, Hub::undelivered_since_stopping);
        match (undelivered.iter().sum::<u64>(), self.workers.len() - undelivered.len()) {
            (0, 0) => tracing::info!("stopped"),
            (events, stuck_threads) => tracing::warn!(events, stuck_threads, "stopped with events undelivered"),
        }
        self.workers.drain(..).for_each(|worker| worker.stop(deadline + GRACE));
        self.staff = None;
    }
}

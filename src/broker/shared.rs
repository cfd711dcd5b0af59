//! What all threads share.

use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::{Notify, mpsc, oneshot};

use super::admission::Ledger;
use super::bulletins::Audience;
use super::clock::Stopwatch;
use super::feed::{Readers, Register};
use super::gate::Gate;
use super::groups::Groups;
use super::inbox::Inbox;
use super::memory::{Charge, Memory, Pressure};
use super::observatory::Observatory;
use super::order::Order;
use super::quench::Quench;
use super::replica::Replica;
use super::storage::{Beginning, Storage};
use super::streams::Streams;
use super::timing::Account;
use super::{Chore, Drawer, Hub, LinkCounters};
use crate::auth::Porter;
use crate::config::{Config, Lanes, Limits};
use crate::engine::Bounds;
use crate::event::{LaneId, Micros};
use crate::protocol::status::ActionStatus;
use crate::protocol::{ErrorCode, Failure, Reloaded};
use crate::sys::{self, PriorityMutex, Scheduling};

/// Work for another lane thread.
pub(crate) type Job = Box<dyn FnOnce(&Rc<Hub>) + Send>;

/// Work for the thread that reloads.
pub(crate) enum ReloadRequest {
    /// Where to send the outcome of reading the configuration again.
    Files(oneshot::Sender<Result<Reloaded, Failure>>),
    /// A node has begun or ceased to serve, or its cluster has other rules.
    Follow,
}

/// One thread of one lane. The most urgent lane's come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WorkerId(pub(crate) usize);

impl WorkerId {
    /// For a thread that is no lane's.
    pub(super) const NONE: Self = Self(usize::MAX);
}

pub(super) struct Worker {
    pub(super) lane: LaneId,
    pub(super) inbox: PriorityMutex<Inbox>,
    /// There is something to match, to shed, or an earlier timer.
    pub(super) wake: Notify,
    /// Its subscriptions have losses to tell of.
    pub(super) has_losses: Notify,
    /// By lane: no less than the most that this thread could shed from one consumer.
    pub(super) heaviest_bytes: Box<[AtomicUsize]>,
    /// What it has matched for connections on other threads, and they have yet to queue.
    pub(super) relayed_bytes: AtomicUsize,
    pub(super) scheduling: OnceLock<Scheduling>,
    jobs: mpsc::UnboundedSender<Job>,
}

/// What one listener has turned away.
pub(crate) struct ListenerCounters {
    pub(crate) url: String,
    pub(crate) lane: LaneId,
    pub(crate) dropped: AtomicU64,
    pub(crate) refused: AtomicU64,
    /// A UDP listener's socket, to ask the kernel for its drops.
    pub(crate) socket: Weak<std::net::UdpSocket>,
}

/// What one action has done.
pub(crate) type ActionCounters = Arc<PriorityMutex<ActionStatus>>;

pub(crate) struct Broker {
    pub(crate) lanes: Lanes,
    pub(crate) lane_names: Vec<String>,
    pub(crate) limits: Limits,
    pub(super) epoch: OnceLock<String>,
    pub(super) bounds: Bounds,
    /// That of the order's edition.
    pub(super) mark: AtomicU64,
    /// And of its registry.
    pub(super) registry_version: AtomicU64,
    /// And of its cabinet.
    pub(super) retained_bytes: AtomicUsize,
    pub(super) audience: Audience,
    pub(super) quench: Quench,
    pub(crate) observatory: Observatory,
    /// How many reloads have changed a rule's `lane`.
    pub(super) lane_changes: AtomicU64,
    pub(super) reloading: PriorityMutex<()>,
    reload_requests: std::sync::mpsc::Sender<ReloadRequest>,
    pub(super) listeners: Vec<Arc<ListenerCounters>>,
    /// In the order of the configuration.
    pub(crate) actions: PriorityMutex<Vec<ActionCounters>>,
    pub(crate) porter: Porter,
    /// The configured ones first.
    pub(crate) links: PriorityMutex<Vec<LinkCounters>>,
    pub(crate) multicast: PriorityMutex<Option<crate::protocol::status::MulticastStatus>>,
    pub(super) is_linked: AtomicBool,
    /// What other sites call this one.
    pub(crate) site: String,
    pub(super) watch: Stopwatch,
    /// From then on no lane rests.
    pub(crate) is_stopping: AtomicBool,
    pub(super) order: PriorityMutex<Order>,
    /// By [`Chore`]: its next timer is earlier than it knows.
    pub(super) chores: [Notify; Chore::ALL.len()],
    pub(super) workers: Vec<Worker>,
    pub(super) gate: Arc<Gate>,
    pub(super) memory: Arc<Memory>,
    /// What came of `lock_memory`, if it is set.
    pub(super) memory_lock: Option<Result<(), String>>,
    /// By lane.
    pub(super) accounts: Vec<Account>,
    pub(super) ledger: PriorityMutex<Ledger>,
    /// `None` without a journal.
    pub(super) storage: Option<Storage>,
    pub(super) streams: Streams,
    pub(super) register: Register,
    pub(super) groups: Groups,
    /// `None` unless it is a node of a cluster.
    pub(super) replica: Option<Box<Replica>>,
    pub(super) lag_micros: AtomicI64,
    pub(super) readers: Readers,
    connections: AtomicUsize,
    admitted: AtomicU64,
    /// By lane: how many connections it has been given, to take its threads in turn.
    turns: Vec<AtomicUsize>,
}

/// A place among `limits.connections`.
pub(crate) struct ConnectionPermit {
    broker: Option<Arc<Broker>>,
    pub(super) id: u64,
}

impl Broker {
    /// Also returns each worker's end of its queue of jobs.
    pub(crate) fn new(
        config: &Config,
        beginning: Beginning,
        listeners: Vec<Arc<ListenerCounters>>,
        reload_requests: std::sync::mpsc::Sender<ReloadRequest>,
        memory_lock: Option<Result<(), String>>,
    ) -> (Arc<Self>, Vec<mpsc::UnboundedReceiver<Job>>) {
        let (lanes, limits) = (config.lanes.clone(), config.limits);
        let Beginning { epoch, edition, machine, clock, streams, register, registry, cabinet, journal, past } =
            beginning;
        let audience = Audience::default();
        audience.follow(&edition.rules);
        let watch = clock.watch;
        let gate = Gate::new(&lanes);
        let threads: Vec<LaneId> = lanes.iter().flat_map(|(id, lane)| std::iter::repeat_n(id, lane.threads)).collect();
        let worker = |&lane: &LaneId| {
            let inbox = PriorityMutex::new(Inbox::new(lane, gate.clone(), limits.memory_bytes / 2 / threads.len()));
            let (jobs, receiver) = mpsc::unbounded_channel();
            let (wake, has_losses, relayed_bytes, scheduling) = Default::default();
            let heaviest_bytes = lanes.iter().map(|_| AtomicUsize::new(0)).collect();
            (Worker { lane, inbox, wake, has_losses, heaviest_bytes, relayed_bytes, scheduling, jobs }, receiver)
        };
        let (workers, receivers) = threads.iter().map(worker).unzip();
        let order = Order::new(
            machine,
            (edition, registry, cabinet),
            clock,
            threads.len(),
            (journal.as_ref().map(|journal| journal.clock), past),
        );
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let broker = Self {
            accounts: lanes.iter().map(|(_, lane)| Account::new(lane.budget)).collect(),
            ledger: PriorityMutex::new(Ledger::new(threads.len(), cores)),
            memory_lock,
            lane_changes: AtomicU64::new(0),
            storage: journal.map(|journal| Storage::new(journal, config, &gate, order.edition.clone())),
            streams,
            register,
            groups: Groups::default(),
            replica: config.cluster.as_ref().map(|cluster| Box::new(Replica::new(cluster, config, &gate))),
            lag_micros: AtomicI64::new(0),
            readers: Readers::new(lanes.iter().count()),
            lane_names: lanes.names(),
            turns: lanes.iter().map(|_| AtomicUsize::new(0)).collect(),
            lanes,
            limits,
            epoch: epoch.map_or_else(OnceLock::new, OnceLock::from),
            bounds: config.bounds(),
            mark: AtomicU64::new(order.edition.mark.0),
            registry_version: AtomicU64::new(order.registry.0),
            retained_bytes: AtomicUsize::new(order.cabinet.bytes[Drawer::Retained as usize]),
            audience,
            quench: Quench::default(),
            observatory: Observatory::new(limits.catalogue_bytes),
            reloading: PriorityMutex::new(()),
            reload_requests,
            listeners,
            actions: PriorityMutex::new(Vec::new()),
            porter: Porter::default(),
            links: PriorityMutex::new(Vec::new()),
            multicast: PriorityMutex::new(None),
            is_linked: AtomicBool::new(config.links.iter().any(|link| link.terms.direction.pulls())),
            site: config.site(),
            watch,
            is_stopping: AtomicBool::new(false),
            order: PriorityMutex::new(order),
            chores: Default::default(),
            workers,
            gate,
            memory: Memory::new(limits.memory_bytes),
            connections: AtomicUsize::new(0),
            admitted: AtomicU64::new(0),
        };
        let broker = Arc::new(broker);
        broker.begin_remit();
        broker.begin_era(&config.journal.filter_text);
        (broker, receivers)
    }

    pub(crate) fn workers(&self) -> impl DoubleEndedIterator<Item = (WorkerId, LaneId)> {
        self.workers.iter().enumerate().map(|(index, worker)| (WorkerId(index), worker.lane))
    }

    /// Changes whenever `seq` restarts. It is empty until a node has heard from its cluster.
    pub(crate) fn epoch(&self) -> &str {
        self.epoch.get().map_or("", String::as_str)
    }

    /// The daemon's own clock. Unless it is a node, that is the engine's.
    #[inline]
    pub(crate) fn now(&self) -> Micros {
        self.watch.now()
    }

    pub(crate) fn lane_of(&self, worker: WorkerId) -> LaneId {
        self.workers[worker.0].lane
    }

    /// The thread of `lane` whose turn it is to take a connection.
    pub(crate) fn next_worker(&self, lane: LaneId) -> WorkerId {
        let turn = self.turns[lane.index()].fetch_add(1, Relaxed) % self.lanes[lane].threads;
        WorkerId(self.workers.partition_point(|worker| worker.lane.0 < lane.0) + turn)
    }

    /// Runs `job` on that thread, unless it has stopped.
    pub(crate) fn spawn(&self, worker: WorkerId, job: impl FnOnce(&Rc<Hub>) + Send + 'static) {
        let _stopped = self.workers[worker.0].jobs.send(Box::new(job));
    }

    /// Runs `work` on every thread at once, and gathers what those that still run return.
    pub(crate) async fn on_each_worker<T, F>(&self, work: impl Fn(Rc<Hub>) -> F + Clone + Send + 'static) -> Vec<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
    {
        let start = |(worker, _)| {
            let ((sender, receiver), work) = (oneshot::channel(), work.clone());
            self.spawn(worker, move |hub| {
                let work = work(hub.clone());
                hub.spawn(async move { drop(sender.send(work.await)) });
            });
            receiver
        };
        let mut results = Vec::new();
        for receiver in self.workers().map(start).collect::<Vec<_>>() {
            results.extend(receiver.await);
        }
        results
    }

    /// Has the daemon read its configuration again.
    pub(crate) fn request_reload(&self) -> impl Future<Output = Result<Reloaded, Failure>> + use<> {
        let (request, outcome) = oneshot::channel();
        self.request(ReloadRequest::Files(request));
        async {
            outcome.await.unwrap_or_else(|_| Err(Failure::new(ErrorCode::BadConfig, "error: the daemon is stopping")))
        }
    }

    pub(super) fn request(&self, request: ReloadRequest) {
        let _the_daemon_is_stopping = self.reload_requests.send(request);
    }

    /// `None` at `limits.connections`.
    pub(crate) fn admit(self: &Arc<Self>) -> Option<ConnectionPermit> {
        let one_more = |open| (open < self.limits.connections).then_some(open + 1);
        self.connections.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(ConnectionPermit { broker: Some(self.clone()), id: self.admit_own().id })
    }

    /// For an action, or the control socket. Those are outside the limit.
    pub(crate) fn admit_own(&self) -> ConnectionPermit {
        ConnectionPermit { broker: None, id: self.admitted.fetch_add(1, Relaxed) + 1 }
    }

    /// Why [`admit`](Self::admit) refuses.
    pub(crate) fn too_many_connections(&self) -> String {
        format!("there are already {} connections (limits.connections)", self.limits.connections)
    }

    /// For memory that a door or a link bounds by itself. It is empty until it is resized.
    pub(crate) fn charge(&self) -> Charge {
        self.memory.charge(0)
    }

    /// Counts `bytes` against `limits.memory`. `None` if memory is short.
    pub(crate) fn try_charge(&self, bytes: usize) -> Option<Charge> {
        (self.memory.pressure() < Pressure::Full).then(|| self.memory.charge(bytes))
    }
}

impl ListenerCounters {
    pub(super) fn all_dropped(&self) -> u64 {
        let by_kernel = self.socket.upgrade().and_then(|socket| sys::dropped_datagrams(socket.as_fd()).ok());
        self.dropped.load(Relaxed) + by_kernel.unwrap_or(0)
    }
}

impl ConnectionPermit {
    /// Takes its place away, and leaves its id.
    pub(super) fn detach(&mut self) -> Self {
        Self { broker: self.broker.take(), id: self.id }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.broker.as_ref().map(|broker| broker.connections.fetch_sub(1, Relaxed));
    }
}

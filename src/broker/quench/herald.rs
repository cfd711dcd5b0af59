//! The thread that keeps the demand, tells the suppliers of it, and waits for their confirmations.

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::demand::Demand;
use super::survey::Survey;
use super::{Cause, Message, Post, Want};
use crate::broker::Broker;
use crate::protocol::Interest;
use crate::sys;

/// That of the lane `normal`.
const PRIORITY: u8 = 50;
/// As for a lane, since filters are walked recursively.
const STACK_BYTES: usize = 8 << 20;
/// Messages that are taken before the suppliers are told.
const ROUND_MESSAGES: usize = 64;
/// A survey follows the last after this long, or after so many times as long as that one took.
const SHORTEST_REST: Duration = Duration::from_millis(100);
const REST_FACTOR: u32 = 4;
/// How often it looks whether the notices that it was not given are over.
const GLANCE: Duration = Duration::from_millis(1);

struct Recipient {
    post: Arc<Post>,
    told: Option<Interest>,
}

/// Notices that have come together.
struct Wait {
    until: Instant,
    /// The suppliers that have yet to confirm, each with the version that will do.
    owing: Vec<(Arc<Post>, u64)>,
    _heeded: Vec<Box<dyn Any + Send>>,
}

#[derive(Default)]
struct Herald {
    recipients: Vec<Recipient>,
    /// `None` until a survey has ended, and no supplier has a filter until then.
    demand: Option<Demand>,
    /// It has changed since the suppliers were told.
    has_news: bool,
    survey: Option<Survey>,
    surveys: u64,
    rests_until: Option<Instant>,
    /// The notices that a survey might not find yet.
    underway: Vec<(Weak<()>, Vec<Want>)>,
    /// For what this site wants, and for what others do. Two sites would each wait for the other if those were one.
    own: Waits,
    others: Waits,
}

#[derive(Default)]
struct Waits {
    /// The notices of this round.
    unheeded: Vec<Box<dyn Any + Send>>,
    waits: VecDeque<Wait>,
}

/// It runs for as long as the broker lives.
pub(super) fn start(broker: &Arc<Broker>) -> io::Result<mpsc::Sender<Message>> {
    let (broker, (sender, messages)) = (Arc::downgrade(broker), mpsc::channel());
    let serve = move || {
        sys::abort_on_panic();
        sys::schedule_helper(PRIORITY, &[]);
        let (mut herald, mut alarm) = (Herald::default(), None::<Instant>);
        loop {
            let first = match alarm {
                Some(alarm) => messages.recv_timeout(alarm.saturating_duration_since(Instant::now())),
                None => messages.recv().map_err(RecvTimeoutError::from),
            };
            let Some(broker) = broker.upgrade() else { return };
            first.into_iter().chain(messages.try_iter()).take(ROUND_MESSAGES).for_each(|message| herald.take(message));
            alarm = herald.tend(&broker);
        }
    };
    std::thread::Builder::new().name("interest".to_owned()).stack_size(STACK_BYTES).spawn(serve).map(|_| sender)
}

impl Herald {
    fn take(&mut self, message: Message) {
        match message {
            Message::Join(post) => self.recipients.push(Recipient { post, told: None }),
            Message::Look => {}
            Message::Notice(wants, underway, heeded) => {
                for want in &wants {
                    self.has_news |= self.demand.as_mut().is_some_and(|demand| demand.add(want));
                    self.survey.iter_mut().for_each(|survey| _ = survey.demand.add(want));
                }
                let is_others = wants.first().is_some_and(|want| want.cause == Cause::Link);
                if is_others { &mut self.others } else { &mut self.own }.unheeded.push(heeded);
                self.underway.push((underway, wants));
            }
            Message::Found(number, found) => {
                let Some(survey) = self.survey.as_mut().filter(|survey| survey.number == number) else { return };
                found.iter().flatten().for_each(|want| _ = survey.demand.add(want));
                survey.awaited -= usize::from(found.is_none());
                if let Some(Survey { demand, began, .. }) = self.survey.take_if(|survey| survey.awaited == 0) {
                    (self.demand, self.has_news) = (Some(demand), true);
                    self.rests_until = Some(Instant::now() + SHORTEST_REST.max(began.elapsed() * REST_FACTOR));
                }
            }
        }
    }

    /// Ends a round. Returns when the next is due though no message comes.
    fn tend(&mut self, broker: &Arc<Broker>) -> Option<Instant> {
        self.recipients.retain(|recipient| !recipient.post.is_over());
        self.underway.retain(|(notice, _)| notice.strong_count() > 0);
        broker.quench.is_active.store(!self.recipients.is_empty(), SeqCst);
        if self.recipients.is_empty() {
            *self = Self { surveys: self.surveys, underway: std::mem::take(&mut self.underway), ..Self::default() };
            return None;
        }
        self.tell(broker);
        let (posts, patience) = (self.recipients.iter().map(|own| &own.post), broker.limits.confirm);
        let of_suppliers = self.others.review(posts.clone().filter(|post| !post.is_for_links), patience);
        [of_suppliers, self.own.review(posts, patience), self.consider_survey(broker)].into_iter().flatten().min()
    }

    fn tell(&mut self, broker: &Broker) {
        let (Some(demand), has_news) = (&self.demand, std::mem::take(&mut self.has_news)) else { return };
        let (mut made, confirm_ms) = (HashMap::new(), broker.limits.confirm.as_millis() as u64);
        for Recipient { post, told } in self.recipients.iter_mut().filter(|own| has_news || own.told.is_none()) {
            let context = demand.reads_context(post).then(|| (post.supplier.name.clone(), post.lane.0));
            let interest =
                made.entry((post.is_for_links, post.user, context)).or_insert_with(|| match post.is_for_links {
                    true => demand.remote_interest(),
                    false => Some(demand.interest(post, &broker.lane_names)),
                });
            let Some(interest) = interest else { continue };
            let version = told.as_ref().map_or(0, |told| told.version);
            (interest.version, interest.confirm_ms) = (version, confirm_ms);
            if told.as_ref() != Some(interest) {
                post.tell(told.insert(Interest { version: version + 1, ..interest.clone() }));
            }
        }
    }

    /// Begins one if that is due. Otherwise returns when it may be.
    fn consider_survey(&mut self, broker: &Arc<Broker>) -> Option<Instant> {
        let (quench, now) = (&broker.quench, Instant::now());
        if self.survey.is_some() || (self.demand.is_some() && !quench.has_shrunk.load(SeqCst)) {
            return None;
        }
        fence(SeqCst);
        let untold = (Arc::strong_count(&quench.untold) > 1).then(|| now + GLANCE);
        if let Some(later) = untold.or(self.rests_until.filter(|&until| until > now)) {
            return Some(later);
        }
        quench.has_shrunk.store(false, SeqCst);
        // A notice that is over by now has left what it stood for where the survey will look.
        self.underway.retain(|(notice, _)| notice.strong_count() > 0);
        fence(SeqCst);
        self.surveys += 1;
        let survey = self.survey.insert(Survey::begin(broker, self.surveys));
        self.underway.iter().flat_map(|(_, wants)| wants).for_each(|want| _ = survey.demand.add(want));
        None
    }
}

impl Waits {
    /// Lets go of the notices that are heeded, and dismisses the suppliers that have kept one waiting
    /// for too long. Returns when that may next be.
    fn review<'a>(&mut self, posts: impl Iterator<Item = &'a Arc<Post>>, patience: Duration) -> Option<Instant> {
        let now = Instant::now();
        if !self.unheeded.is_empty() {
            let owing = posts.filter_map(|post| Some((post.clone(), post.owed()?))).collect();
            self.waits.push_back(Wait { until: now + patience, owing, _heeded: std::mem::take(&mut self.unheeded) });
        }
        // A later wait needs no less than an earlier one.
        while let Some(Wait { until, owing, .. }) = self.waits.front_mut() {
            while owing.pop_if(|(post, version)| !post.owes(*version)).is_some() {}
            if !owing.is_empty() && now < *until {
                return Some(*until);
            }
            owing.iter().filter(|(post, version)| post.owes(*version)).for_each(|(post, _)| post.dismiss());
            self.waits.pop_front();
        }
        None
    }
}

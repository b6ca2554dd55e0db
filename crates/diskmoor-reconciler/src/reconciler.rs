//! The loop that runs the planner against a provider.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use diskmoor_core::{DiskId, ErrorKind, InstanceId, Result, VolumeProvider};
use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, BoxFuture, abortable},
    stream::FuturesUnordered,
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};

use crate::{
    DiskProgress, Event, EventKind, Handle, Policy, Stage,
    directory::{Directory, Subject, resolve},
    fence::fence,
    input::{Input, Message, Question},
    one_move::check_reachable,
    planner::{Action, Answer, Planner},
    state::{Backoff, WantedOn},
    survey::survey,
};

/// The most inputs or answers that are taken in before deciding again.
const BATCH: usize = 4096;
/// How long work waits for a read that others share, before one of them is taken to be hung.
const PATIENCE: Duration = Duration::from_secs(2);
/// How much longer a bulk read may take for each disk or node in it.
const PATIENCE_PER_ITEM: Duration = Duration::from_millis(1);

/// An attach/detach controller. See the [crate's documentation](crate) for its rules.
#[derive(Debug)]
pub struct Reconciler {
    provider: Arc<dyn VolumeProvider>,
    policy: Policy,
    inputs: mpsc::UnboundedReceiver<Message>,
}

impl Reconciler {
    /// A reconciler that has not started, and the handle that feeds it.
    ///
    /// Give it every node and disk that you know of before you [`run`](Self::run) it, so that it
    /// starts from the whole picture.
    pub fn new(provider: Arc<dyn VolumeProvider>, policy: Policy) -> (Self, Handle) {
        let (sender, inputs) = mpsc::unbounded_channel();
        (Self { provider, policy, inputs }, Handle(sender))
    }

    /// Runs until every [`Handle`] is dropped, calling `on_event`, which must not block, in order.
    ///
    /// It can be dropped at any moment. The provider follows what was already sent, and the next
    /// run learns the state from the cloud. Run one at a time for a set of disks.
    pub async fn run(mut self, mut on_event: impl FnMut(Event) + Send) {
        // 52 random bits keep one run's revisions apart from any other's.
        let first_revision = RandomState::new().hash_one(()) >> 12;
        let mut running = Running {
            provider: self.provider,
            planner: Planner::new(self.policy, first_revision, Instant::now()),
            directory: Directory::default(),
            work: FuturesUnordered::new(),
            operations: BTreeMap::new(),
            resolving: BTreeMap::new(),
            unresolved_disks: BTreeMap::new(),
            first_disks: BTreeMap::new(),
            questions: Vec::new(),
            on_event: &mut on_event,
        };
        while let Ok(message) = self.inputs.try_recv() {
            if let Message::Input(input) = &message {
                let nodes =
                    Vec::from_iter(input.placement().into_iter().flat_map(|it| it.nodes.clone()));
                running
                    .first_disks
                    .extend(input.disks().iter().map(|disk| (disk.clone(), nodes.clone())));
            }
            running.take_message(message);
        }
        running.finish_first_look_ups().await;

        let mut inputs = Vec::new();
        loop {
            running.plan();
            let wake = running.planner.next_wake();
            tokio::select! {
                biased;
                count = self.inputs.recv_many(&mut inputs, BATCH) => if count == 0 { return },
                Some(done) = running.work.next() => running.take_done(done),
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
            inputs.drain(..).for_each(|message| running.take_message(message));
            // Whichever woke the loop, so that a flood of inputs cannot starve the work.
            running.take_finished_work().await;
        }
    }
}

enum Done {
    Answer(Answer),
    /// `given` is kept for another try.
    Resolved {
        given: Input,
        backoff: Option<Backoff>,
        result: Result<Input>,
    },
    /// A bulk read took too long, and was dropped.
    Overdue(Action),
    Aborted,
}

struct Running<'a> {
    provider: Arc<dyn VolumeProvider>,
    planner: Planner,
    directory: Directory,
    work: FuturesUnordered<BoxFuture<'static, Done>>,
    operations: BTreeMap<u64, AbortHandle>,
    /// Inputs whose IDs are being looked up.
    resolving: BTreeMap<Subject, AbortHandle>,
    /// Those inputs that place a disk, by each of their disks, and why the last look-up failed.
    unresolved_disks: BTreeMap<DiskId, (Arc<Input>, Option<Event>)>,
    /// The disks given before the start whose first look-up has not ended, each with the nodes that
    /// want it, in the caller's spellings.
    first_disks: BTreeMap<DiskId, Vec<InstanceId>>,
    /// Answered after the next plan.
    questions: Vec<Question>,
    on_event: &'a mut (dyn FnMut(Event) + Send),
}

impl Running<'_> {
    fn take_message(&mut self, message: Message) {
        match message {
            Message::Input(input) => self.take_input(input),
            Message::Question(question) => self.questions.push(question),
        }
    }

    fn take_input(&mut self, input: Input) {
        if matches!(&input, Input::Group(disks, _) if disks.is_empty()) {
            return;
        }
        let subject = Subject::of(&input);
        self.end_look_up(&subject);
        // An earlier call's look-up must not end later and undo this one.
        for disk in input.disks() {
            let Some((earlier, _)) = self.unresolved_disks.get(disk).cloned() else { continue };
            self.end_look_up(&Subject::of(&earlier));
            if let Input::Group(mut rest, placement) = Input::clone(&earlier) {
                rest.retain(|mate| !input.disks().contains(mate));
                self.take_input(Input::Group(rest, placement));
            }
        }
        match self.directory.translate(&input) {
            Some(resolved) => self.apply(&subject, resolved),
            None => self.look_up(input, None, None),
        }
    }

    fn end_look_up(&mut self, subject: &Subject) {
        if let Some(look_up) = self.resolving.remove(subject) {
            look_up.abort();
            subject.disks().iter().for_each(|disk| _ = self.unresolved_disks.remove(disk));
        }
    }

    fn apply(&mut self, subject: &Subject, resolved: Input) {
        subject.disks().iter().for_each(|disk| _ = self.first_disks.remove(disk));
        self.directory.note(subject, &resolved);
        self.planner.apply(resolved, Instant::now());
    }

    fn look_up(&mut self, given: Input, backoff: Option<Backoff>, failure: Option<Event>) {
        let (provider, subject) = (Arc::clone(&self.provider), Subject::of(&given));
        let (mut known, shared) = (BTreeMap::new(), Arc::new(given.clone()));
        for disk in given.disks() {
            known.extend(self.directory.known_disk(disk).map(|id| (disk.clone(), id.clone())));
            self.unresolved_disks.insert(disk.clone(), (Arc::clone(&shared), failure.clone()));
        }
        let handle = self.start(async move {
            if let Some(backoff) = backoff {
                sleep_until(backoff.until).await;
            }
            let result = resolve(&*provider, given.clone(), known).await;
            Done::Resolved { given, backoff, result }
        });
        self.resolving.insert(subject, handle);
    }

    /// Nothing is decided until each input given before the start has had one try, or the
    /// look-ups have stopped making progress.
    async fn finish_first_look_ups(&mut self) {
        let mut left = self.resolving.len();
        while left > 0
            && let Ok(Some(done)) = timeout(PATIENCE, self.work.next()).await
        {
            left -= usize::from(matches!(done, Done::Resolved { backoff: None, .. }));
            self.take_done(done);
        }
    }

    async fn take_finished_work(&mut self) {
        for _ in 0..BATCH {
            match futures::poll!(self.work.next()) {
                std::task::Poll::Ready(Some(done)) => self.take_done(done),
                _ => return,
            }
        }
    }

    fn take_done(&mut self, done: Done) {
        match done {
            Done::Answer(answer) => {
                if let Answer::Operation { number, .. } | Answer::Fence { number, .. } = &answer {
                    self.operations.remove(number);
                }
                self.planner.learn(answer, Instant::now());
            }
            Done::Resolved { given, backoff, result } => {
                let subject = Subject::of(&given);
                self.end_look_up(&subject);
                subject.disks().iter().for_each(|disk| _ = self.first_disks.remove(disk));
                match result {
                    Ok(resolved) => self.apply(&subject, resolved),
                    Err(error) => {
                        let event = subject.event(EventKind::ReadFailed(error.clone()));
                        // A malformed ID stays malformed; anything else may be put right.
                        if error.kind() != ErrorKind::InvalidInput || error.is_setup_fault() {
                            let next = Backoff::after(backoff, error.retry_after(), Instant::now());
                            self.look_up(given, Some(next), Some(event.clone()));
                        }
                        (self.on_event)(event);
                    }
                }
            }
            Done::Overdue(action) => action.split().into_iter().for_each(|part| self.act(part)),
            Done::Aborted => {}
        }
    }

    /// Where the disks in `first_disks` are wanted, by resolved IDs.
    fn unresolved(&self) -> Option<WantedOn> {
        let mut nodes = BTreeSet::new();
        for spelling in self.first_disks.values().flatten() {
            match self.directory.known_node(spelling) {
                Some(node) => _ = nodes.insert(node.clone()),
                // A node whose own look-up has not ended gets no publication yet.
                None if self.resolving.contains_key(&Subject::Node(spelling.clone())) => {}
                None => return Some(WantedOn::AnyNode),
            }
        }
        (!self.first_disks.is_empty()).then_some(WantedOn::Nodes(nodes))
    }

    fn plan(&mut self) {
        self.planner.set_unresolved(self.unresolved());
        let output = self.planner.plan(Instant::now());
        for event in output.events {
            let event = self.directory.spell(event);
            tracing::debug!(%event);
            (self.on_event)(event);
        }
        output.dropped_nodes.iter().for_each(|node| self.directory.drop_node(node));
        output.actions.into_iter().for_each(|action| self.act(action));
        for Question { disk, answer } in std::mem::take(&mut self.questions) {
            // A caller that has left needs no answer.
            let _ = answer.send(self.progress(disk.as_ref()));
        }
    }

    /// Where `only` stands, or every disk, in the caller's spellings.
    fn progress(&self, only: Option<&DiskId>) -> BTreeMap<DiskId, DiskProgress> {
        let (known, unresolved): (Vec<_>, Vec<_>) = match only {
            Some(disk) => (
                Vec::from_iter(self.directory.known_disk(disk)),
                Vec::from_iter(self.unresolved_disks.get_key_value(disk)),
            ),
            None => (self.planner.disk_ids().collect(), self.unresolved_disks.iter().collect()),
        };
        let spelt = |id: &DiskId| {
            Some(self.directory.spell_progress(id.clone(), self.planner.progress(id)?))
        };
        let mut answers: BTreeMap<_, _> = known.into_iter().filter_map(spelt).collect();
        for (disk, (input, failure)) in unresolved {
            let earlier = answers.remove(disk).map(|it| (it.holders, it.published_on));
            let Some(placement) = input.placement() else { continue };
            let (holders, published_on) = earlier.unwrap_or_default();
            let (wanted_on, reasons) = (placement.nodes.clone(), Vec::from_iter(failure.clone()));
            let progress =
                DiskProgress { stage: Stage::Reading, wanted_on, holders, published_on, reasons };
            answers.insert(disk.clone(), progress);
        }
        answers
    }

    fn act(&mut self, action: Action) {
        let provider = Arc::clone(&self.provider);
        let bulk = (action.size() > 1).then(|| action.clone());
        match action {
            Action::Attach { number, disk, node, options } => self.operate(number, async move {
                let result = provider.attach(&node, &disk, &options).await.map(Some);
                Answer::Operation { number, disk, result }
            }),
            Action::Detach { number, disk, node, options } => self.operate(number, async move {
                let result = provider.detach(&node, &disk, &options).await.map(|()| None);
                Answer::Operation { number, disk, result }
            }),
            Action::Fence { number, node, disks, options } => self.operate(number, async move {
                let result = fence(&*provider, &node, &disks, &options).await;
                Answer::Fence { number, node, result }
            }),
            Action::CheckTarget { number, disk, node, options, may_fence } => {
                self.read(async move {
                    let mut result = provider.check_attach(&node, &disk, &options).await;
                    if may_fence && result.is_ok() {
                        result = check_reachable(&*provider, &node).await;
                    }
                    Answer::Target { number, disk, node, result }
                })
            }
            Action::Cancel { number } => {
                self.operations.remove(&number).iter().for_each(AbortHandle::abort)
            }
            Action::ReadPower(node) => self.read(async move {
                let asked = Instant::now();
                let power = provider.power_state(&node).await;
                Answer::Power { node, asked, power }
            }),
            Action::Aftercheck { disk, node } => self.read(async move {
                let power = provider.power_state(&node).await;
                Answer::Aftercheck { disk, node, power }
            }),
            Action::Survey { number, disks } => self.read_bulk(bulk, async move {
                Answer::Survey { number, holders: survey(&*provider, disks).await }
            }),
            Action::Check(nodes) => self.read_bulk(bulk, async move {
                Answer::Check(provider.inspect_instances(&nodes).await)
            }),
        }
    }

    fn operate(&mut self, number: u64, work: impl Future<Output = Answer> + Send + 'static) {
        let handle = self.start(work.map(Done::Answer));
        self.operations.insert(number, handle);
    }

    fn read(&mut self, work: impl Future<Output = Answer> + Send + 'static) {
        self.work.push(work.map(Done::Answer).boxed());
    }

    /// A bulk read answers only when its slowest part does. So one that is overdue is asked again
    /// part by part, all at once, and a provider can still combine those parts into lists.
    fn read_bulk(
        &mut self,
        bulk: Option<Action>,
        work: impl Future<Output = Answer> + Send + 'static,
    ) {
        let Some(action) = bulk else { return self.read(work) };
        let extra = PATIENCE_PER_ITEM.saturating_mul(action.size().try_into().unwrap_or(u32::MAX));
        let done = timeout(PATIENCE + extra, work)
            .map(|answer| answer.map_or(Done::Overdue(action), Done::Answer));
        self.work.push(done.boxed());
    }

    fn start(&mut self, work: impl Future<Output = Done> + Send + 'static) -> AbortHandle {
        let (work, handle) = abortable(work);
        self.work.push(work.map(|done| done.unwrap_or(Done::Aborted)).boxed());
        handle
    }
}

//! Finds the scope that has an instance or a disk.
//!
//! Every scope that could hold an ID is asked at once. The first to show a unique ID settles it, so
//! a scope that is down delays nothing that lives elsewhere. "Gone" needs an answer from each.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use diskmoor_core::{Error, ErrorKind, Presence, Result, VolumeProvider};
use futures::{
    StreamExt,
    future::{BoxFuture, join_all},
    stream::FuturesUnordered,
};

use super::{
    Members,
    ids::{Id, Shown, fits, is_unique, settles},
};
use crate::builder::invalid;

const HOME_KEEPS: Duration = Duration::from_secs(24 * 3600);
/// A scope reads singly each ID that it lacks. For more unplaced IDs than this, lists cost less.
const FEW_MISSES: usize = 20;

/// A question to one scope.
pub(super) type Ask<I, T> =
    for<'a> fn(&'a dyn VolumeProvider, &'a [I]) -> BoxFuture<'a, BTreeMap<I, Result<Presence<T>>>>;

/// The answer about one ID.
pub(super) struct Found<I, T> {
    /// The scope that has it, or the first that says gone.
    pub(super) member: usize,
    /// The others that say gone.
    pub(super) others: Vec<usize>,
    pub(super) resolved: I,
    pub(super) presence: Presence<T>,
}

/// What one scope said about one ID.
enum Reply<I, T> {
    /// The ID names another scope.
    Declined(Error),
    Failed(Error),
    Answer(I, Presence<T>),
}

type Replies<I, T> = BTreeMap<usize, Reply<I, T>>;

impl Members {
    /// The scopes that could hold `id`. If none could, each is left to say why.
    pub(super) fn candidates(&self, id: &str) -> Vec<usize> {
        let all = 0..self.all.len();
        let fitting: Vec<_> = all.clone().filter(|index| fits(id, self.provider(*index))).collect();
        if fitting.is_empty() { all.collect() } else { fitting }
    }

    fn home<I: Id>(&self, id: &I) -> Option<usize> {
        self.homes.get(&(I::NOUN, id.as_ref().to_owned()))
    }

    fn remember<I: Id>(&self, id: &I, member: usize) {
        if is_unique(id.as_ref()) {
            self.homes.put((I::NOUN, id.as_ref().to_owned()), member, HOME_KEEPS);
        }
    }

    /// The only scope that could hold `id`, if that is known without a request.
    pub(super) fn sole_scope<I: Id>(&self, id: &I) -> Option<usize> {
        match self.candidates(id.as_ref())[..] {
            [only] => Some(only),
            _ => self.home(id).filter(|home| I::stays_in(self.provider(*home))),
        }
    }

    pub(super) async fn search_one<I: Id, T: Shown>(
        &self,
        id: &I,
        ask: Ask<I, T>,
    ) -> Result<Found<I, T>> {
        self.search(std::slice::from_ref(id), ask)
            .await
            .remove(id)
            .unwrap_or_else(|| Err(unanswered()))
    }

    pub(super) async fn search<I: Id, T: Shown>(
        &self,
        ids: &[I],
        ask: Ask<I, T>,
    ) -> BTreeMap<I, Result<Found<I, T>>> {
        self.learn_homes(ids).await;
        let first =
            |id: &I| self.home(id).map_or_else(|| self.candidates(id.as_ref()), |home| vec![home]);
        let mut replies =
            self.round(ids.iter().map(|id| (id.clone(), first(id))).collect(), ask).await;
        let may_be_elsewhere =
            |(id, replies): &(&I, &Replies<I, T>)| match Vec::from_iter(*replies)[..] {
                [(member, reply @ Reply::Answer(..))] => {
                    self.sole_scope(*id).is_none() && !self.is_settled(*id, *member, reply)
                }
                _ => false,
            };
        let again = replies.iter().filter(may_be_elsewhere);
        let again = again.map(|(id, _)| (id.clone(), self.candidates(id.as_ref()))).collect();
        replies.extend(self.round(again, ask).await);
        let conclude = |(id, replies)| {
            let found = self.conclude(&id, replies);
            (id, found)
        };
        replies.into_iter().map(conclude).collect()
    }

    fn is_settled<I: Id, T: Shown>(&self, id: &I, member: usize, reply: &Reply<I, T>) -> bool {
        matches!(reply, Reply::Answer(_, Presence::Present(value)) if settles(id.as_ref(), self.provider(member), value))
    }

    /// Lists the scopes until each of many bare IDs has been seen. A list that fails teaches nothing.
    async fn learn_homes<I: Id>(&self, ids: &[I]) {
        let is_unplaced = |id: &&I| {
            let text = id.as_ref();
            is_unique(text)
                && !text.contains('/')
                && self.home(*id).is_none()
                && self.sole_scope(*id).is_none()
        };
        let mut unplaced: BTreeSet<_> = ids.iter().filter(is_unplaced).cloned().collect();
        if unplaced.len() <= FEW_MISSES {
            return;
        }
        let asked: BTreeSet<_> =
            unplaced.iter().flat_map(|id| self.candidates(id.as_ref())).collect();
        let mut lists = FuturesUnordered::new();
        for member in asked {
            lists.push(async move { (member, I::list(self.provider(member)).await) });
        }
        while unplaced.len() > FEW_MISSES
            && let Some((member, listed)) = lists.next().await
        {
            for id in listed.into_iter().flatten().filter(|id| unplaced.remove(id)) {
                self.remember(&id, member);
            }
        }
    }

    /// Asks each ID's scopes, and stops as soon as no reply that is still open could matter.
    async fn round<I: Id, T: Shown>(
        &self,
        plan: BTreeMap<I, Vec<usize>>,
        ask: Ask<I, T>,
    ) -> BTreeMap<I, Replies<I, T>> {
        let mut by_member = BTreeMap::<usize, Vec<I>>::new();
        for (id, members) in &plan {
            members
                .iter()
                .for_each(|member| by_member.entry(*member).or_default().push(id.clone()));
        }
        let mut asking = FuturesUnordered::new();
        for (member, ids) in by_member {
            asking.push(async move { (member, ask_one(self.provider(member), ids, ask).await) });
        }
        let mut all = BTreeMap::<I, Replies<I, T>>::new();
        let mut open = plan;
        while !open.is_empty()
            && let Some((member, replies)) = asking.next().await
        {
            for (id, reply) in replies {
                let Some(awaited) = open.get_mut(&id) else { continue };
                awaited.retain(|other| *other != member);
                if awaited.is_empty() || self.is_settled(&id, member, &reply) {
                    open.remove(&id);
                }
                all.entry(id).or_default().insert(member, reply);
            }
        }
        all
    }

    fn conclude<I: Id, T: Shown>(&self, id: &I, replies: Replies<I, T>) -> Result<Found<I, T>> {
        let (mut shown, mut gone, mut failed, mut declined) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (member, reply) in replies {
            match reply {
                Reply::Answer(resolved, Presence::Present(value)) => {
                    shown.push((member, resolved, value))
                }
                Reply::Answer(resolved, Presence::Gone) => gone.push((member, resolved)),
                Reply::Failed(error) => failed.push(self.blame(member, error)),
                Reply::Declined(error) => declined.push(self.blame(member, error)),
            }
        }
        if let [(one, ..), (other, ..), ..] = shown[..] {
            let (one, other, id) = (&self.all[one].name, &self.all[other].name, id.as_ref());
            let message = format!("{id} is in both of the scopes {one} and {other}");
            return Err(invalid(message).with_setup_fault(true));
        }
        // A scope that could not tell may have something else under this ID.
        let is_settled = shown
            .first()
            .is_some_and(|(member, _, value)| settles(id.as_ref(), self.provider(*member), value));
        if let Some(error) = failed.into_iter().next().filter(|_| !is_settled) {
            return Err(error);
        }
        if let Some((member, resolved, value)) = shown.pop() {
            [id, &resolved].into_iter().for_each(|id| self.remember(id, member));
            return Ok(Found {
                member,
                others: Vec::new(),
                resolved,
                presence: Presence::Present(value),
            });
        }
        let mut gone = gone.into_iter();
        let Some((member, resolved)) = gone.next() else {
            return Err(declined.into_iter().next().unwrap_or_else(unanswered));
        };
        Ok(Found {
            member,
            others: gone.map(|it| it.0).collect(),
            resolved,
            presence: Presence::Gone,
        })
    }
}

async fn ask_one<I: Id, T: Shown>(
    provider: &dyn VolumeProvider,
    ids: Vec<I>,
    ask: Ask<I, T>,
) -> Vec<(I, Reply<I, T>)> {
    let resolving: Vec<_> = ids.iter().map(|id| id.resolve(provider)).collect();
    let resolved = join_all(resolving).await;
    let (mut replies, mut spellings) = (Vec::new(), Vec::new());
    for (id, resolved) in ids.into_iter().zip(resolved) {
        match resolved {
            Ok(resolved) => spellings.push((id, resolved)),
            Err(error) if error.is_outside_scope() => replies.push((id, Reply::Declined(error))),
            Err(error) => replies.push((id, Reply::Failed(error))),
        }
    }
    if spellings.is_empty() {
        return replies;
    }
    // Two spellings of one ID each need an answer, so the question uses the caller's.
    let asked: Vec<_> = spellings.iter().map(|(id, _)| id.clone()).collect();
    let mut answers = ask(provider, &asked).await;
    for (id, resolved) in spellings {
        let reply = match answers.remove(&id).unwrap_or_else(|| Err(unanswered())) {
            Ok(presence) => Reply::Answer(resolved, presence),
            Err(error) => Reply::Failed(error),
        };
        replies.push((id, reply));
    }
    replies
}

fn unanswered() -> Error {
    Error::new(ErrorKind::Other, "no scope gave an answer")
}

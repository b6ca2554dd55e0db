//! Asks every vCenter the same question, without letting one that hangs hide the others' answers.

use std::time::Duration;

use diskmoor_core::{Error, Result};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, timeout_at};

use crate::error::unavailable;

/// The answers to `questions` in their order, and the first failure. A vCenter that is still silent
/// `grace` after an answer for which `has_it` holds counts as failed.
pub(super) async fn ask_all<T>(
    questions: Vec<impl Future<Output = Result<T>>>,
    grace: Duration,
    has_it: impl Fn(usize, &T) -> bool,
) -> (Vec<Option<T>>, Option<Error>) {
    let mut answers: Vec<Option<Result<T>>> = questions.iter().map(|_| None).collect();
    let mut pending = FuturesUnordered::new();
    for (index, question) in questions.into_iter().enumerate() {
        pending.push(async move { (index, question.await) });
    }
    let mut deadline = None;
    loop {
        let next = match deadline {
            Some(deadline) => timeout_at(deadline, pending.next()).await.unwrap_or(None),
            None => pending.next().await,
        };
        let Some((index, answer)) = next else { break };
        if answer.as_ref().is_ok_and(|found| has_it(index, found)) {
            deadline.get_or_insert_with(|| Instant::now() + grace);
        }
        answers[index] = Some(answer);
    }
    let mut failure = None;
    let found = answers.into_iter().map(|answer| {
        let answer = answer.unwrap_or_else(|| Err(unavailable("a vCenter did not answer in time")));
        answer.map_err(|error| _ = failure.get_or_insert(error)).ok()
    });
    (found.collect(), failure)
}

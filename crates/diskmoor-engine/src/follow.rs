//! Polls an accepted write to its end.

use tokio::time::{Instant, sleep_until};

use crate::{
    Driver, Progress,
    calls::FOREVER,
    gate::Written,
    round::{Rider, Round},
};

impl<D: Driver> Round<'_, D> {
    /// Polls until the operation ends or no rider is left. Each job's own limit bounds the wait.
    pub(crate) async fn follow(
        &self,
        mut operation: D::Operation,
        riders: &mut Vec<Rider>,
    ) -> Written {
        let profile = &self.shared.profile;
        let began = Instant::now();
        let attaches = |rider: &Rider| rider.ticket.job.goal.is_attach() && !rider.withdrawal;
        let hangs_at = (profile.aborts_attach && riders.iter().all(attaches))
            .then(|| began + self.shared.calls().tuning().stuck_attach_after);
        riders.iter().for_each(|rider| rider.ticket.job.note_obstacle(None));

        let mut next_poll = began + profile.operation_polls.first;
        loop {
            if next_poll > Instant::now() {
                sleep_until(next_poll).await;
            }
            riders.retain(|rider| !rider.ticket.job.has_ended());
            for rider in riders.extract_if(.., |rider| rider.ticket.job.is_hurried()) {
                rider.answer(1, Written::Overtaken);
            }
            if riders.is_empty() {
                return Written::Overtaken;
            }
            // Counted from the start of a poll, so that a long poll is followed by the next at once.
            next_poll = Instant::now() + profile.operation_polls.pause(began.elapsed());
            match self.shared.driver.poll(&mut operation, self.reads).await {
                Ok(Progress::Pending) => {}
                Ok(Progress::PendingFor(delay)) => {
                    next_poll = next_poll.max(Instant::now() + delay.min(FOREVER));
                }
                Ok(Progress::Attached(attachment)) => return Written::Proven(Some(attachment)),
                Ok(Progress::Detached) => return Written::Proven(None),
                Ok(Progress::Ended) => return Written::Over,
                Ok(Progress::Failed(error)) => return Written::Failed(error),
                // A failed poll says nothing about the operation.
                Err(error) if error.is_retryable() => {
                    tracing::debug!(%error, "a poll failed");
                    riders.iter().for_each(|r| r.ticket.job.note_obstacle(Some(error.clone())));
                    next_poll =
                        next_poll.max(Instant::now() + self.shared.calls().pause_after(&error, 1));
                    continue;
                }
                Err(error) => return Written::Unaccepted(error.with_may_have_happened(true)),
            }
            if hangs_at.is_some_and(|at| at <= Instant::now()) {
                return Written::Hung(began);
            }
        }
    }
}

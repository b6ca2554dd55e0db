//! One failover of disks that belong together.

use diskmoor_core::{DiskId, Error, ErrorKind, InstanceId, Result, VolumeProvider};
use futures::future::join_all;

use crate::{Move, MoveOptions, Moved, event::joined};

/// A [`Move`] of several disks to one instance, which never leaves some there and some on their old
/// holder. After an interruption, plan it again.
#[derive(Clone, Debug)]
pub struct GroupMove(Vec<Move>);

impl GroupMove {
    /// Plans each disk's move, and fails if any one would. It only reads. A disk that is named
    /// twice moves once.
    pub async fn plan(
        provider: &dyn VolumeProvider,
        disks: &[DiskId],
        to: &InstanceId,
        options: &MoveOptions,
    ) -> Result<Self> {
        if disks.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "a move needs at least one disk"));
        }
        let mut moves = Vec::<Move>::new();
        for plan in join_all(disks.iter().map(|disk| Move::plan(provider, disk, to, options))).await
        {
            let plan = plan?;
            if moves.iter().all(|other| other.disk() != plan.disk()) {
                moves.push(plan);
            }
        }
        Ok(Self(moves))
    }

    /// Each disk's move, in the order in which the disks were named.
    pub fn moves(&self) -> &[Move] {
        &self.0
    }

    /// Frees all the disks, and only then attaches them. The results are in the order of
    /// [`moves`](Self::moves).
    ///
    /// If one disk cannot be freed, none is attached, and the error names those that are free. If one
    /// cannot be attached, the error names those that are.
    pub async fn run(&self, provider: &dyn VolumeProvider) -> Result<Vec<Moved>> {
        if self.0.iter().any(Move::fences) {
            let checks = join_all(self.0.iter().map(|plan| plan.check_target_again(provider)));
            checks.await.into_iter().collect::<Result<()>>()?;
        }
        let freed = join_all(self.0.iter().map(|plan| plan.free(provider))).await;
        let had_holder = |plan: &Move| plan.holder().is_some();
        self.all(freed, had_holder, "nothing was attached, and these disks were detached")?;
        let arrived = join_all(self.0.iter().map(|plan| plan.arrive(provider))).await;
        self.all(arrived, |_| true, "only these disks were attached")
    }

    /// Every result, or the first error. That names the disks whose step succeeded and `mattered`.
    fn all<T>(
        &self,
        results: Vec<Result<T>>,
        mattered: fn(&Move) -> bool,
        done: &str,
    ) -> Result<Vec<T>> {
        let succeeded =
            self.0.iter().zip(&results).filter(|(plan, it)| it.is_ok() && mattered(plan));
        let names = joined(succeeded.map(|(plan, _)| plan.disk()));
        results.into_iter().collect::<Result<_>>().map_err(|error| match names.is_empty() {
            true => error,
            false => error.with_context(format!("{done} ({names})")).with_may_have_happened(true),
        })
    }
}

//! What changes cost in requests, and how late their ends are noticed, on a paused clock.

use std::{sync::Arc, time::Duration};

use diskmoor_contract::{Condition, Rig, Step, Suite, fail};
use diskmoor_core::{AttachOptions, DetachOptions, DiskId, InstanceId, Tuning, VolumeProvider};
use diskmoor_sim::{Cloud, unstable::Timing};
use futures::future::try_join_all;
use tokio::time::{Instant, sleep};

use crate::{Adapter, SimRig, paused};

pub(crate) fn add_to<A: Adapter + Clone>(suite: Suite, adapter: &A) -> Suite {
    let [a, b, c, d, e, f] = [(); 6].map(|()| adapter.clone());
    suite
        .test("pace::steady_operations_take_few_polls_and_are_noticed_soon", || paused(steady(a)))
        .test("pace::a_cloud_that_gets_faster_is_followed_after_three", || paused(faster(b)))
        .test("pace::a_cloud_that_gets_slower_is_followed_at_once", || paused(slower(e)))
        .test("pace::a_detach_from_a_stopped_instance_is_polled_from_the_start", || {
            paused(failover(c))
        })
        .test("pace::operations_that_hung_teach_nothing", || paused(after_a_hang(f)))
        .test("pace::a_burst_shares_or_spares_its_polls", || paused(burst(d)))
}

struct Scene<A> {
    rig: SimRig<A>,
    provider: Arc<dyn VolumeProvider>,
}

/// The seconds that a call added to the cloud's own, and its requests.
type Cost = (f64, u64);

impl<A: Adapter> Scene<A> {
    async fn start(adapter: A) -> Step<Self> {
        let rig = SimRig::start(adapter).await?;
        Ok(Self { provider: rig.provider(Tuning::default()).await?, rig })
    }

    /// A scene whose provider has seen twenty operations of 4 to 5 seconds.
    async fn taught(adapter: A) -> Step<Self> {
        let scene = Self::start(adapter).await?;
        for seconds in steady_times() {
            scene.attach_and_detach(seconds).await?;
        }
        Ok(scene)
    }

    /// The instance has a data disk already, so that it needs no new controller.
    async fn pair(&self) -> Step<(InstanceId, DiskId)> {
        let instance = self.rig.create_instance().await?;
        self.rig.attach_directly(&instance, &self.rig.create_disk().await?).await?;
        Ok((instance, self.rig.create_disk().await?))
    }

    async fn cost<T>(
        &self,
        seconds: f64,
        call: impl Future<Output = diskmoor_core::Result<T>>,
    ) -> Step<Cost> {
        self.rig.with(|stage| stage.world.timing = Timing::fixed(Duration::from_secs_f64(seconds)));
        let (before, began) = (self.rig.sim().counts().total(), Instant::now());
        call.await?;
        Ok((began.elapsed().as_secs_f64() - seconds, self.rig.sim().counts().total() - before))
    }

    async fn attach_and_detach(&self, seconds: f64) -> Step<[Cost; 2]> {
        let (instance, disk) = self.pair().await?;
        let (attach, detach) = (AttachOptions::default(), DetachOptions::default());
        Ok([
            self.cost(seconds, self.provider.attach(&instance, &disk, &attach)).await?,
            self.cost(seconds, self.provider.detach(&instance, &disk, &detach)).await?,
        ])
    }
}

fn steady_times() -> impl Iterator<Item = f64> {
    (0..10).map(|n| 4.05 + f64::from(n * 7 % 10) / 10.0)
}

fn expect(costs: &[Cost], most_seconds: f64, most_requests: f64) -> Step {
    let mean = |part: fn(&Cost) -> f64| costs.iter().map(part).sum::<f64>() / costs.len() as f64;
    if mean(|cost| cost.0) > most_seconds || mean(|cost| cost.1 as f64) > most_requests {
        return fail(format_args!("the seconds added and the requests were {costs:.2?}"));
    }
    Ok(())
}

async fn steady<A: Adapter>(adapter: A) -> Step {
    let (scene, mut costs) = (Scene::taught(adapter).await?, Vec::new());
    for seconds in steady_times() {
        costs.extend(scene.attach_and_detach(seconds).await?);
    }
    expect(&costs, 0.25, 7.5)
}

async fn faster<A: Adapter>(adapter: A) -> Step {
    let scene = Scene::taught(adapter).await?;
    for _ in 0..3 {
        scene.attach_and_detach(3.0).await?;
    }
    expect(&scene.attach_and_detach(3.0).await?, 0.5, 15.0)
}

async fn slower<A: Adapter>(adapter: A) -> Step {
    expect(&Scene::taught(adapter).await?.attach_and_detach(9.0).await?, 0.5, 22.0)
}

async fn after_a_hang<A: Adapter>(adapter: A) -> Step {
    let (scene, mut pairs) = (Scene::start(adapter).await?, Vec::new());
    for _ in 0..20 {
        pairs.push(scene.pair().await?);
    }
    let options = AttachOptions::default();
    let attaches =
        pairs.iter().map(|(instance, disk)| scene.provider.attach(instance, disk, &options));
    scene.cost(60.0, try_join_all(attaches)).await?;
    expect(&scene.attach_and_detach(1.0).await?, 0.5, 12.0)
}

async fn failover<A: Adapter>(adapter: A) -> Step {
    let scene = Scene::taught(adapter).await?;
    let (instance, disk) = scene.pair().await?;
    scene.rig.attach_directly(&instance, &disk).await?;
    scene.rig.set_condition(&instance, Condition::Stopped).await?;
    let options = DetachOptions::default();
    expect(&[scene.cost(0.6, scene.provider.detach(&instance, &disk, &options)).await?], 0.5, 12.0)
}

/// Eight disks for each instance, whose calls arrive a millisecond apart.
async fn burst<A: Adapter>(adapter: A) -> Step {
    let (instances, most_writes, most_requests) = match adapter.cloud() {
        Cloud::Aws => (1, 8, 45),
        Cloud::Azure => (20, 20, 330),
        Cloud::OpenStack => (20, 160, 850),
        Cloud::Vsphere => (20, 20, 250),
        _ => (20, 160, 640),
    };
    let (scene, mut pairs) = (Scene::start(adapter).await?, Vec::new());
    scene.attach_and_detach(1.0).await?;
    for _ in 0..instances {
        let (instance, _) = scene.pair().await?;
        scene.rig.with(|stage| {
            stage.world.edit_instance(instance.as_str(), |it| it.attach_limit = Some(16))
        });
        for _ in 0..8 {
            pairs.push((instance.clone(), scene.rig.create_disk().await?));
        }
    }
    let times = Duration::from_secs(1)..=Duration::from_secs(10);
    scene.rig.with(|stage| stage.world.timing.attach = times);
    let (before, options) = (scene.rig.sim().counts(), AttachOptions::default());
    let attach = async |(place, (instance, disk)): (u64, &(InstanceId, DiskId))| {
        sleep(Duration::from_millis(place)).await;
        scene.provider.attach(instance, disk, &options).await
    };
    try_join_all((0..).zip(&pairs).map(attach)).await?;
    let after = scene.rig.sim().counts();
    let (writes, requests) = (after.writes - before.writes, after.total() - before.total());
    if writes > most_writes || requests > most_requests {
        return fail(format_args!("it took {requests} requests, of which {writes} were writes"));
    }
    // The last of the burst to end were its slowest, and must not set the time of the first poll.
    expect(&scene.attach_and_detach(3.0).await?, 0.5, 15.0)
}

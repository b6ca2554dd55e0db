//! Does the I/O that the scheduler asks of one power change.

use std::sync::Arc;

use diskmoor_core::{InstanceId, PowerState, Presence, Result};
use tokio::time::{Instant, sleep_until, timeout};

use crate::{
    cloud::Cloud,
    context::Class,
    driver::{Driver, Progress, Purpose},
    errors::task_lost,
    goal::PowerGoal,
    lists::read_alone,
    messages::{PowerReading, PowerReport, PowerWork},
    scheduler::READ_BESIDE_POLLS,
};

pub(crate) struct PowerIo<'a, D: Driver> {
    cloud: &'a Cloud<D>,
    instance_id: InstanceId,
    goal: PowerGoal,
    /// The instance as last read, until the write is sent.
    instance: Option<Arc<D::Instance>>,
    operation: Option<D::PowerOperation>,
}

impl<'a, D: Driver> PowerIo<'a, D> {
    pub(crate) fn new(cloud: &'a Cloud<D>, instance_id: InstanceId, goal: PowerGoal) -> Self {
        Self { cloud, instance_id, goal, instance: None, operation: None }
    }

    pub(crate) async fn perform(&mut self, work: PowerWork) -> PowerReport {
        if let PowerWork::Read(time) | PowerWork::Poll(time) = work
            && time > Instant::now()
        {
            sleep_until(time).await;
        }
        let work = async {
            match work {
                PowerWork::Read(_) => PowerReport::Read(self.read().await),
                PowerWork::WaitForQuota => self.wait_for_quota().await,
                PowerWork::Send(token) => PowerReport::Sent(self.send(token).await),
                PowerWork::Poll(_) => PowerReport::Polled(self.poll().await),
            }
        };
        Class::Power.scope(work).await
    }

    async fn read(&mut self) -> Result<PowerReading> {
        let driver = &*self.cloud.driver;
        // A shared read could wait for a list, or for another instance.
        let reading = read_alone(driver, &self.instance_id, Purpose::Power).await?;
        let power = reading.found.as_ref().map(|instance| driver.power(instance));
        self.instance = reading.found.present();
        let goal = if self.goal.is_off() { PowerState::Stopped } else { PowerState::Running };
        let may_send = ![goal, PowerState::Stopping].map(Presence::Present).contains(&power);
        let refusal = match &self.instance {
            Some(instance) if may_send => driver.admit_power(instance, self.goal).await.err(),
            _ => None,
        };
        let machine = self.instance.as_ref().and_then(|instance| driver.machine_id(instance));
        Ok(PowerReading { began: reading.began, power, machine, refusal })
    }

    async fn wait_for_quota(&self) -> PowerReport {
        if let Some(instance) = &self.instance {
            self.cloud.calls().pace(&self.cloud.driver.power_charges(instance, self.goal)).await;
        }
        PowerReport::QuotaGranted
    }

    async fn send(&mut self, token: u128) -> Result<bool> {
        let instance = self.instance.take().ok_or_else(task_lost)?;
        tracing::debug!(goal = ?self.goal, "sending a power change");
        self.operation = self.cloud.driver.send_power(&instance, self.goal, token).await?;
        Ok(self.operation.is_some())
    }

    /// A long poll is cut short, so that it cannot keep the instance from being read.
    async fn poll(&mut self) -> Result<Progress> {
        let Some(operation) = &mut self.operation else { return Ok(Progress::Ended) };
        let polling = timeout(READ_BESIDE_POLLS, self.cloud.driver.poll_power(operation));
        polling.await.unwrap_or(Ok(Progress::Pending))
    }
}

//! Recording fixtures from the simulator.

use std::sync::Arc;

use async_trait::async_trait;
use aws_credential_types::Credentials;
use diskmoor_contract::{Step, cases, fail};
use diskmoor_core::{Tuning, VolumeProvider};
use diskmoor_sim::Cloud;
use diskmoor_sim::unstable::{Auth, aws, azure};

use crate::fixtures::{AwsKeys, Fixture, Recordable, Recording, Upstream, replay};
use crate::{Adapter, Client, SimRig};

/// It logs in, reads, attaches and detaches.
const CASE: &str = "c08_detach_returns_with_the_disk_free_to_move";

#[async_trait]
impl<A: Adapter> Recordable for SimRig<A> {
    fn upstream(&self) -> Upstream {
        let sim = self.sim();
        let upstream = Upstream::at(sim.endpoint());
        match sim.cloud() {
            Cloud::Aws => {
                let signing = Credentials::new(aws::ACCESS_KEY_ID, sim.secret(), None, None, "sim");
                let client_key_id = aws::ACCESS_KEY_ID.to_owned();
                Upstream { aws_keys: Some(AwsKeys { signing, client_key_id }), ..upstream }
            }
            Cloud::Azure => {
                upstream.setting("subscription", azure::SUBSCRIPTION).setting("group", azure::GROUP)
            }
            _ => upstream,
        }
    }

    async fn provider_at(&self, endpoint: &str, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        self.adapter.provider(Client { endpoint: endpoint.to_owned(), ..self.client(tuning) }).await
    }
}

/// Records one case, looks for the simulator's secrets in the file, and replays that file.
pub(crate) async fn round_trip<A: Adapter>(rig: SimRig<A>) -> Step {
    let Some(case) = cases().into_iter().find(|case| case.name() == CASE) else {
        return fail(format_args!("there is no case {CASE}"));
    };
    let text = Recording::new("any", "a test").case(case, &rig).await?.to_yaml()?;
    // A bare marker is scrubbed as the rig's secret, which would leave the rest of a token behind.
    if text.contains(Auth::MARKER) || text.contains("sim-SCRUBBED") {
        return fail(format_args!("a secret was recorded:\n{text}"));
    }
    let before = rig.sim().counts().total();
    let build = async |endpoint: &str, tuning| rig.provider_at(endpoint, tuning).await;
    replay(&Fixture::parse("the recording", &text)?, build).await?;
    if rig.sim().counts().total() != before {
        return fail("the replay reached the simulator");
    }
    Ok(())
}

//! One recording, from the start of its proxy to its scrubbed fixture.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use diskmoor_contract::{Outcome, Step, fail, skip};
use tokio::task::JoinSet;

use super::proxy::Proxy;
use super::tape::Tape;
use super::{Recording, Upstream};
use crate::fixture::{Fixture, SERVER, VERSION};
use crate::lock;

const LOGOUT_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Session {
    pub(crate) tape: Arc<Tape>,
    upstream: Upstream,
    _serving: JoinSet<()>,
}

impl Session {
    pub(crate) fn start(upstream: Upstream) -> Step<Self> {
        let (proxy, _serving) = Proxy::start(&upstream)?;
        Ok(Self { tape: Arc::new(Tape::new(proxy)), upstream, _serving })
    }

    /// Logs the providers out, which no turn records.
    pub(crate) async fn log_out(&self) {
        let clients = lock(&self.tape.state).clients.clone();
        for (provider, _) in clients {
            provider.shutdown(LOGOUT_WAIT).await;
        }
    }

    /// The fixture of a case that ended in `outcome`. It is skipped if it cannot be replayed.
    pub(crate) fn finish(self, of: &Recording, case: &str, outcome: Outcome) -> Step<Fixture> {
        let state = mem::take(&mut *lock(&self.tape.state));
        let heard = mem::take(&mut *lock(&self.tape.proxy.heard));
        let unfit = state.unfit(matches!(outcome, Outcome::Passed));
        match (outcome, unfit, &heard.failure) {
            (Outcome::Skipped(reason), ..) => return skip(reason),
            (_, Some(reason), _) => return skip(reason),
            (_, _, Some(failure)) => return fail(format_args!("the proxy failed: {failure:?}")),
            (Outcome::Failed(reason), ..) => return fail(reason),
            (Outcome::Passed, None, None) => {}
        }
        if state.turns.iter().all(|turn| turn.exchanges.is_empty()) {
            return skip("it sends no request");
        }

        let mut fixture = Fixture {
            version: VERSION,
            cloud: of.cloud.clone(),
            source: of.source.clone(),
            case: case.to_owned(),
            settings: self.upstream.settings.clone(),
            clients: state.clients.iter().map(|(_, attempts)| *attempts).collect(),
            turns: state.turns,
        };
        let server = self.tape.proxy.origin.trim_start_matches("http://");
        fixture.texts().into_iter().for_each(|text| *text = text.replace(server, SERVER));
        heard.scrubber.scrub(&mut fixture);
        Ok(fixture)
    }
}

//! The contract's faults, in the simulator's terms.

use std::time::Duration;

use diskmoor_contract::{Fault, Step, fail};
use diskmoor_sim::unstable::{Class, Effect, Failure, Fate, Response, Rule, Stage, Staleness};

const SMALL_PAGE: usize = 2;

/// Several operations long, so that a read can miss a whole change.
const LAG: Duration = Duration::from_millis(400);

pub(crate) fn inject(stage: &mut Stage, fault: Fault) -> Step {
    let on_calls = |effect| Rule::new(effect).on(Class::Read).on(Class::Poll).on(Class::Write);
    let on_writes = |effect| Rule::new(effect).on(Class::Write);
    if matches!(fault, Fault::SmallPages | Fault::FailLaterPages | Fault::PageElsewhere) {
        stage.world.page_limit = Some(SMALL_PAGE);
    }
    let rule = match fault {
        Fault::SmallPages => return Ok(()),
        Fault::ExpireLogins => {
            stage.world.auth.expire_tokens();
            return Ok(());
        }
        Fault::FailOperations => {
            stage.world.plan_every_fate(Fate::Fail(Failure::Injected));
            return Ok(());
        }
        Fault::Deny => on_calls(Effect::Deny),
        Fault::DenyWrites => on_writes(Effect::Deny),
        Fault::Throttle => on_calls(Effect::Throttle(None)),
        Fault::ThrottleWrites => on_writes(Effect::Throttle(None)),
        Fault::Outage => on_calls(Effect::ServerError),
        Fault::Silence => Rule::new(Effect::Stall),
        Fault::ProxyNotFound => Rule::new(Effect::ProxyNotFound),
        Fault::ProxyWelcome => {
            let page = "<html><body><h1>Welcome</h1><p>Please sign in.</p></body></html>";
            on_calls(Effect::Answer(Response::html(200, page)))
        }
        Fault::FailLaterPages => Rule::new(Effect::ServerError).on_later_pages(),
        Fault::StallWrites => on_writes(Effect::Pause),
        Fault::LoseNextReply => on_writes(Effect::LoseReply).times(1),
        Fault::StaleReads => Rule::new(Effect::Stale(Staleness::Lag(LAG))).on(Class::Read),
        Fault::RedirectElsewhere => Rule::new(Effect::Redirect),
        Fault::PollElsewhere => on_writes(Effect::ForeignLinks),
        Fault::PageElsewhere => Rule::new(Effect::ForeignLinks).on(Class::Read),
        _ => return fail(format_args!("the simulator's rig does not know the fault {fault:?}")),
    };
    stage.faults.inject(rule);
    Ok(())
}

pub(crate) fn clear(stage: &mut Stage) {
    stage.faults.clear();
    stage.world.clear_fates();
    stage.world.page_limit = None;
}

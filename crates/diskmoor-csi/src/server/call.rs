//! What every call has around it: its deadline, its metrics and its log line.

use std::time::{Duration, Instant};

use metrics::{Counter, counter, gauge, histogram};
use tonic::{Request, Response};

use crate::{Code, Status};

pub(super) type Answer<T> = Result<Response<T>, tonic::Status>;

/// How long before the caller's deadline we answer, at most.
const LARGEST_MARGIN: Duration = Duration::from_millis(250);

/// The calls that ask the cloud, and so can end with any code.
const CLOUD_CALLS: [&str; 4] = [
    "ListVolumes",
    "ControllerPublishVolume",
    "ControllerUnpublishVolume",
    "ValidateVolumeCapabilities",
];
const LOCAL_CALLS: [&str; 4] =
    ["ControllerGetCapabilities", "GetPluginInfo", "GetPluginCapabilities", "Probe"];

/// Shows every series at zero. Prometheus sees no increase in a counter that first appears at 1.
pub(super) fn start_metrics() {
    gauge!("diskmoor_csi_calls_in_flight").increment(0);
    for method in CLOUD_CALLS.into_iter().chain(LOCAL_CALLS) {
        calls(method, tonic::Code::Ok).increment(0);
        let _ = histogram!("diskmoor_csi_call_seconds", "method" => method);
    }
    for method in CLOUD_CALLS {
        let failures = Code::ALL.into_iter().map(wire_code).chain([tonic::Code::Cancelled]);
        failures.for_each(|code| calls(method, code).increment(0));
    }
}

fn calls(method: &'static str, code: tonic::Code) -> Counter {
    counter!("diskmoor_csi_calls_total", "method" => method, "code" => format!("{code:?}"))
}

fn wire_code(code: Code) -> tonic::Code {
    tonic::Code::from_i32(code as i32)
}

pub(super) async fn answer<Q, A, F: Future<Output = Result<A, Status>>>(
    method: &'static str,
    request: Request<Q>,
    work: impl FnOnce(Q) -> F,
) -> Answer<A> {
    let mut call = Call::begin(method);
    let header = request.metadata().get("grpc-timeout").and_then(|value| value.to_str().ok());
    let deadline = header.and_then(parse_timeout).unwrap_or(Duration::MAX);
    // At the deadline itself tonic would answer CANCELLED, with no word on what to do.
    let patience = deadline - LARGEST_MARGIN.min(deadline / 10);
    let outcome = tokio::time::timeout(patience, work(request.into_inner())).await;
    let outcome = outcome.unwrap_or_else(|_| {
        let message = format!("not done after {patience:.1?}; a repeat picks up the work");
        Err(Status::new(Code::DeadlineExceeded, message))
    });
    match outcome {
        Ok(answer) => {
            call.code = tonic::Code::Ok;
            Ok(Response::new(answer))
        }
        Err(status) => {
            tracing::warn!(method, %status, "a call failed");
            call.code = wire_code(status.code());
            Err(tonic::Status::new(call.code, status.message()))
        }
    }
}

/// Up to eight digits and a unit.
fn parse_timeout(header: &str) -> Option<Duration> {
    let (digits, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

/// Records a call when dropped, so that one whose caller hangs up counts too.
struct Call {
    method: &'static str,
    began: Instant,
    code: tonic::Code,
}

impl Call {
    fn begin(method: &'static str) -> Self {
        gauge!("diskmoor_csi_calls_in_flight").increment(1);
        Self { method, began: Instant::now(), code: tonic::Code::Cancelled }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let method = self.method;
        gauge!("diskmoor_csi_calls_in_flight").decrement(1);
        calls(method, self.code).increment(1);
        histogram!("diskmoor_csi_call_seconds", "method" => method).record(self.began.elapsed());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeouts_are_read_in_every_unit() {
        for header in ["1M", "60S", "60000m", "60000000u"] {
            assert_eq!(parse_timeout(header), Some(Duration::from_secs(60)), "{header}");
        }
        assert_eq!(parse_timeout("2H"), Some(Duration::from_secs(7200)));
        assert_eq!(parse_timeout("7n"), Some(Duration::from_nanos(7)));
        for header in ["", "S", "15", "-1S", "1é", "99999999999H"] {
            assert_eq!(parse_timeout(header), None, "{header}");
        }
    }
}

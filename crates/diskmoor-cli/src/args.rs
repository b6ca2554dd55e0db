//! The flags that every command takes, and wrong usage.

use std::{path::PathBuf, time::Duration};

use clap::{
    ArgAction,
    builder::{PossibleValuesParser, TypedValueParser},
};
use diskmoor::Cloud;

use crate::logging::LogFormat;

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Flags {
    /// The cloud, when neither the IDs nor --config show it
    #[arg(long, global = true, value_name = "CLOUD", ignore_case = true, value_parser = cloud())]
    pub(crate) provider: Option<Cloud>,
    /// An azure.json, clouds.yaml, cloud.conf or vsphere.conf
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A YAML file that names several regions, accounts or clouds to use as one
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) scopes: Option<PathBuf>,
    /// Send requests to this origin; the cloud's usual paths go under it
    #[arg(long, global = true, value_name = "URL")]
    pub(crate) endpoint: Option<String>,
    /// A file that holds a bearer token for GCE or Azure
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) token_file: Option<PathBuf>,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
    /// Refuse an ID or a login outside this account, project, subscription or vCenter
    #[arg(long, global = true, value_name = "ACCOUNT")]
    pub(crate) pin_account: Option<String>,
    /// Refuse an ID or a login outside this region or datacenter
    #[arg(long, global = true, value_name = "REGION")]
    pub(crate) pin_region: Option<String>,
    /// Give up on a call after this long, such as 90s or 2m [default: 5m]
    #[arg(long, global = true, value_name = "DURATION", value_parser = positive_duration)]
    pub(crate) timeout: Option<Duration>,
    /// Print the answer or the failure as JSON on standard output
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Log each request on standard error; twice for more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub(crate) verbose: u8,
    /// Write each log entry as a line of text or as a JSON object
    #[arg(
        long,
        global = true,
        env = "DISKMOOR_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub(crate) log_format: LogFormat,
}

impl Flags {
    /// The words that make another command reach the same cloud in the same way.
    pub(crate) fn connection_words(&self) -> Vec<String> {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let given = [
            ("--provider", self.provider.map(|cloud| cloud.to_string())),
            ("--config", path(&self.config)),
            ("--scopes", path(&self.scopes)),
            ("--endpoint", self.endpoint.clone()),
            ("--token-file", path(&self.token_file)),
            ("--ca-file", path(&self.ca_file)),
            ("--pin-account", self.pin_account.clone()),
            ("--pin-region", self.pin_region.clone()),
        ];
        given
            .into_iter()
            .filter_map(|(name, value)| Some([name.into(), value?]))
            .flatten()
            .collect()
    }
}

fn cloud() -> impl TypedValueParser<Value = Cloud> {
    PossibleValuesParser::new(Cloud::ALL.iter().map(|cloud| cloud.as_str()))
        .try_map(|name| name.parse::<Cloud>())
}

/// A flag's duration, such as `90s` or `1m30s`. A bare number is seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let parsed = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    match parsed {
        Some(duration) if duration <= YEAR => Ok(duration),
        Some(_) => Err("it must be a year at most".to_owned()),
        None => Err("expected a duration such as 90s, 2m or 500ms".to_owned()),
    }
}

/// A [`duration`] above zero.
pub(crate) fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|d| !d.is_zero()).ok_or_else(|| "it must be above zero".to_owned())
}

/// What is wrong with the arguments, on one line and without the usage.
pub(crate) fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    let complaint = text.split("\n\n").next().unwrap_or_default();
    complaint.trim_start_matches("error:").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_write_them() {
        for text in ["90", "90s", "1m30s", "1m 30s", "1.5m"] {
            assert_eq!(positive_duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "0", "-1", "soon", "nan", "1e30", "500years"] {
            assert!(positive_duration(text).is_err(), "{text}");
        }
    }
}

//! The SDK's chain of regions and credentials, made to choose as the AWS CLI does.

use aws_config::{
    BehaviorVersion, Region, SdkConfig,
    imds::region::ImdsRegionProvider,
    meta::region::RegionProviderChain,
    profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider},
    provider_config::ProviderConfig,
    web_identity_token::WebIdentityTokenCredentialsProvider,
};
use aws_credential_types::provider::SharedCredentialsProvider;
use diskmoor_core::{Error, ErrorKind, Result, Tuning};
use diskmoor_io::{
    config::{ConfigFile, Env, check_file_size, read_ca_file},
    secrets::Source,
    settings::CommonSettings,
};

use crate::{
    Credentials,
    auth::Auth,
    profile::{self, Chosen},
    transport,
};

const WEB_IDENTITY_FILE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";

/// What the builder was told.
pub(crate) struct Choices {
    pub(crate) region: Option<String>,
    /// It counts only if no region is configured.
    pub(crate) id_region: Option<String>,
    pub(crate) profile: Option<String>,
}

/// The SDK's settings, and where keys come from. The builder's choices and `given` outrank the
/// environment's. The profile's authorities are added to `common`.
pub(crate) async fn load(
    common: &mut CommonSettings,
    tuning: &Tuning,
    Choices { region, id_region, profile: chosen }: Choices,
    given: Option<Auth>,
) -> Result<(SdkConfig, Option<Auth>)> {
    let env = Env::process()
        .with("AWS_PROFILE", chosen.as_deref())
        .with("AWS_DEFAULT_PROFILE", chosen.as_deref());
    let region = region.or_else(|| env.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
    let given = match given {
        None if chosen.is_none() => variable_keys(&env)?
            .map(|keys| Auth::given(Source::fixed(keys), common.file_reads()))
            .transpose()?,
        given => given,
    };
    let has_region = region.is_some() || common.region.is_some();
    let profile = Chosen::load(&env, given.is_none() || !has_region).await;
    let profile = profile.map_err(|error| match &chosen {
        Some(name) => error
            .with_context(format_args!("the profile {name:?} was chosen in place of AWS_PROFILE")),
        None => error,
    })?;
    if let Some(path) = profile.get("ca_bundle").filter(|_| env.get("AWS_CA_BUNDLE").is_none()) {
        let pem = read_ca_file(profile::expand(&env, path.into()));
        common.network.extra_cas.push(pem.map_err(|error| error.with_context("ca_bundle"))?);
    }

    let http = transport::for_chain(common, tuning)?;
    let parts = ProviderConfig::without_region().with_http_client(http.clone());
    let named = |name: &Option<String>| name.as_ref().map(|it| Region::new(it.trim().to_owned()));
    // The SDK's own order, except that a pin or an ID spares the look-up in the instance's metadata.
    let regions = RegionProviderChain::first_try(named(&region))
        .or_else(ProfileFileRegionProvider::builder().profile_name(&profile.name).build())
        .or_else(named(&common.region))
        .or_else(named(&id_region))
        .or_else(ImdsRegionProvider::builder().configure(&parts).build());
    let loader = aws_config::defaults(BehaviorVersion::latest()).profile_name(&profile.name);
    let base = Box::pin(loader.http_client(http).region(regions).load()).await;
    let auth = match given {
        None if chosen.is_some() => Some(profile_alone(&profile, &base, parts)?),
        None => chain(&env, &profile, &base, parts)?,
        given => given,
    };
    Ok((base, auth))
}

/// The SDK passes over a key ID that has no secret, and does not know the token's older name.
fn variable_keys(env: &Env) -> Result<Option<Credentials>> {
    let Some(id) = env.get("AWS_ACCESS_KEY_ID") else { return Ok(None) };
    let Some(secret) = env.first(&["AWS_SECRET_ACCESS_KEY", "SECRET_ACCESS_KEY"]) else {
        let message = "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    };
    let token = env.first(&["AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"]).unwrap_or_default();
    Ok(Some(Credentials::new(id, secret).session_token(token)))
}

/// The SDK's chain would put the variables' key first, and end with the machine's own role.
fn profile_alone(profile: &Chosen, base: &SdkConfig, parts: ProviderConfig) -> Result<Auth> {
    profile.check_one_source()?;
    let parts = parts.with_region(base.region().cloned());
    let provider = ProfileFileCredentialsProvider::builder().configure(&parts);
    let provider = SharedCredentialsProvider::new(provider.profile_name(&profile.name).build());
    Ok(Auth::Chain(provider, profile.login_command()))
}

fn chain(
    env: &Env,
    profile: &Chosen,
    base: &SdkConfig,
    parts: ProviderConfig,
) -> Result<Option<Auth>> {
    for variable in [WEB_IDENTITY_FILE, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] {
        let checked = env.path(variable).map(check_file_size).transpose();
        checked.map_err(|error| error.with_context(variable))?;
    }
    profile.get("web_identity_token_file").map(check_file_size).transpose()?;
    let has_web_identity = env.get(WEB_IDENTITY_FILE).is_some();
    if has_web_identity && env.get("AWS_ROLE_ARN").is_none() && profile.get("role_arn").is_none() {
        let message = format!("{WEB_IDENTITY_FILE} is set, but AWS_ROLE_ARN is not");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    if !has_web_identity {
        profile.check_one_source()?;
        if !profile.has_credentials() {
            refuse_old_files(env)?;
        }
    }
    // For the AWS CLI only a profile's role outranks web identity. The SDK puts any profile first.
    if has_web_identity && profile.has_credentials() && profile.get("role_arn").is_none() {
        let parts = (parts.with_region(base.region().cloned()))
            .with_use_fips(base.use_fips())
            .with_use_dual_stack(base.use_dual_stack());
        let provider = WebIdentityTokenCredentialsProvider::builder().configure(&parts).build();
        return Ok(Some(Auth::Chain(SharedCredentialsProvider::new(provider), None)));
    }
    Ok(base.credentials_provider().map(|chain| Auth::Chain(chain, profile.login_command())))
}

/// The AWS CLI tries these files before the machine's role, and the SDK does not read them.
fn refuse_old_files(env: &Env) -> Result<()> {
    let refuse = |name: &str| {
        let message =
            format!("the AWS SDK does not read {name}: move its key to ~/.aws/credentials");
        Err(Error::new(ErrorKind::InvalidInput, message))
    };
    if env.get("AWS_CREDENTIAL_FILE").is_some() {
        return refuse("AWS_CREDENTIAL_FILE");
    }
    for usual in ["/etc/boto.cfg", "~/.boto"] {
        let Ok(file) = ConfigFile::read(profile::path(env, "BOTO_CONFIG", usual)) else { continue };
        if file.text().lines().any(|line| line.starts_with("aws_access_key_id")) {
            return refuse(file.name());
        }
    }
    Ok(())
}

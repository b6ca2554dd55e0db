//! The variables by which gcloud is pointed at another endpoint or given a token.

use diskmoor_core::Result;
use diskmoor_io::{
    config::Env,
    http::Origin,
    secrets::{BearerToken, FileReads},
};

const ENDPOINT: &str = "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE";
const TOKEN_FILE: &str = "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE";

/// gcloud's value ends in the API's path. Whichever version that names, ours is v1.
pub(crate) fn endpoint(env: &Env) -> Option<Result<Origin>> {
    let url = env.get(ENDPOINT)?;
    let url = url.trim_end_matches('/');
    let paths = ["/compute/v1", "/compute/beta", "/compute/alpha"];
    let origin = paths.iter().find_map(|path| url.strip_suffix(path)).unwrap_or(url);
    Some(Origin::parse(origin).map_err(|error| error.with_context(ENDPOINT)))
}

pub(crate) async fn token(env: &Env, files: FileReads) -> Result<Option<BearerToken>> {
    let Some(mut token) = env.path(TOKEN_FILE).map(BearerToken::file) else { return Ok(None) };
    token.validate(files).await.map_err(|error| error.with_context(TOKEN_FILE))?;
    Ok(Some(token))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(url: &str) -> Option<Result<String>> {
        Some(endpoint(&Env::from_iter([(ENDPOINT, url)]))?.map(|origin| origin.to_string()))
    }

    #[test]
    fn the_endpoint_is_read_with_or_without_its_path() {
        for path in ["", "/", "/compute/v1", "/compute/v1/\r\n", "/compute/beta/"] {
            let url = format!("https://compute-a.p.example.com{path}");
            assert_eq!(origin(&url).unwrap().unwrap(), "https://compute-a.p.example.com");
        }
        assert!(origin(" ").is_none());
    }

    #[test]
    fn another_path_or_a_password_is_refused_by_the_variables_name() {
        for url in ["https://example.com/proxy/compute/v1/", "https://me:s3cret@example.com"] {
            let error = origin(url).unwrap().unwrap_err().to_string();
            assert!(error.starts_with(ENDPOINT) && !error.contains("s3cret"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_missing_token_file_is_an_error_and_not_another_identity() {
        let error =
            token(&Env::from_iter([(TOKEN_FILE, "/nonexistent/token")]), FileReads::default())
                .await
                .unwrap_err();
        assert!(error.to_string().starts_with(TOKEN_FILE), "{error}");
    }
}

//! The interface through which a program can replace a provider's HTTP client.

use std::{
    error::Error as StdError,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};

type BoxError = Box<dyn StdError + Send + Sync>;

/// Carries a provider's HTTP requests, logins included, in place of its own client.
///
/// Give one to the `transport` method of any builder: to use your program's client or a tunnel, or
/// to answer from memory in a test. The types are those of the `http` 1, `http-body` 1 and
/// `bytes` 1 crates.
///
/// # What the transport must do
///
/// - **Send each request at most once, and at once.** A provider reads the cloud again before it
///   repeats a write. A retry or a queue in the transport would skip that read, and could detach a
///   disk from a machine that has started meanwhile.
/// - **Follow no redirect,** since the credentials would go along. Return every response, whatever
///   its status.
/// - **Verify TLS, and choose the proxy.** No certificate or proxy setting, from a builder, a file
///   or a variable, applies to a transport. Never send a request for a metadata service through a
///   proxy.
/// - **Log no header and no body.** They hold tokens and passwords.
///
/// # What the provider still does
///
/// It applies its deadlines, on Tokio's clock, by dropping the future. It limits the size of a
/// response, refuses links to other origins, and keeps secrets out of its errors. It opens no
/// socket and starts no blocking task, so it can run on a paused clock.
///
/// Two vendor libraries are exceptions. Google's application default credentials fetch their
/// tokens with a client of their own, so give GCE a token or a token source instead. The AWS SDK's
/// credential chain does send through the transport, but may also read files or run a
/// `credential_process`.
///
/// ```
/// use bytes::Bytes;
/// use diskmoor_core::{HttpTransport, ResponseBody, TransportError, async_trait};
/// use http::{Request, Response, StatusCode};
///
/// /// A cloud in an outage.
/// struct Outage;
///
/// #[async_trait]
/// impl HttpTransport for Outage {
///     async fn send(&self, _: Request<Bytes>) -> Result<Response<ResponseBody>, TransportError> {
///         let mut response = Response::new(String::from("try later").into());
///         *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
///         Ok(response)
///     }
/// }
/// ```
#[async_trait]
pub trait HttpTransport: Send + Sync + 'static {
    /// Sends `request`. Its URI is absolute, and it has no `Host` header.
    async fn send(&self, request: Request<Bytes>)
    -> Result<Response<ResponseBody>, TransportError>;
}

#[async_trait]
impl<T: HttpTransport + ?Sized> HttpTransport for Arc<T> {
    async fn send(
        &self,
        request: Request<Bytes>,
    ) -> Result<Response<ResponseBody>, TransportError> {
        T::send(self, request).await
    }
}

/// The body of a response. It may be a stream, which the provider stops reading at its size limit.
pub struct ResponseBody(UnsyncBoxBody<Bytes, BoxError>);

impl ResponseBody {
    /// Wraps an HTTP client's body. An error from it counts as [`TransportError::no_answer`].
    pub fn new(body: impl Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        Self(body.map_err(Into::into).boxed_unsync())
    }
}

impl From<Bytes> for ResponseBody {
    fn from(bytes: Bytes) -> Self {
        Self::new(Full::new(bytes))
    }
}

impl From<Vec<u8>> for ResponseBody {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl From<String> for ResponseBody {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = TransportError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, TransportError>>> {
        Pin::new(&mut self.0).poll_frame(context).map_err(TransportError::no_answer)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

/// Why an [`HttpTransport`] has no response. The provider's error quotes the innermost cause.
#[derive(Debug)]
pub struct TransportError {
    may_have_arrived: bool,
    cause: BoxError,
}

impl TransportError {
    /// The request certainly did not reach the server, as when no connection could be made.
    pub fn not_sent(cause: impl Into<BoxError>) -> Self {
        Self { may_have_arrived: false, cause: cause.into() }
    }

    /// The server may have received the request, so a write has an unknown outcome. When in doubt,
    /// use this.
    pub fn no_answer(cause: impl Into<BoxError>) -> Self {
        Self { may_have_arrived: true, cause: cause.into() }
    }

    /// Whether the server may have received the request.
    pub fn may_have_arrived(&self) -> bool {
        self.may_have_arrived
    }
}

impl fmt::Display for TransportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.may_have_arrived {
            true => "the request got no answer",
            false => "the request was not sent",
        })
    }
}

impl StdError for TransportError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.cause)
    }
}

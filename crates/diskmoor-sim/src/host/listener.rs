//! HTTP on loopback.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::message::{Request, Response};
use super::tls::Identity;
use crate::Error;

const BODY_LIMIT: usize = 8 << 20;

/// Room for a whole fleet's calls to connect at once.
const BACKLOG: u32 = 4096;

/// A bound port of 127.0.0.1.
pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    /// Its scheme, address and port.
    pub origin: String,
}

impl Listener {
    /// Binds any free port, for plain HTTP.
    pub fn plain() -> Result<Self, Error> {
        Self::bind(0, None)
    }

    /// Binds `port`, or any free one for 0.
    pub(crate) fn bind(port: u16, tls: Option<&Identity>) -> Result<Self, Error> {
        let bind = || -> io::Result<Self> {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(cfg!(unix) && port != 0)?;
            socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
            let socket = socket.listen(BACKLOG)?;
            let scheme = if tls.is_some() { "https" } else { "http" };
            let origin = format!("{scheme}://{}", socket.local_addr()?);
            Ok(Self { socket, tls: tls.map(|identity| identity.config.clone().into()), origin })
        };
        bind().map_err(|cause| Error::new(format!("cannot listen on 127.0.0.1:{port}: {cause}")))
    }

    /// Serves until dropped, which closes every connection. `None` from `answer` closes one.
    pub async fn serve<A, F>(self, answer: A)
    where
        A: Fn(Request) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Option<Response>> + Send + 'static,
    {
        let mut connections = JoinSet::new();
        loop {
            let Ok((stream, _)) = self.socket.accept().await else {
                // Out of file descriptors, most likely, until some connection closes.
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            _ = stream.set_nodelay(true);
            let (tls, answer) = (self.tls.clone(), answer.clone());
            connections.spawn(async move {
                match tls {
                    None => converse(stream, answer).await,
                    Some(tls) => {
                        if let Ok(stream) = tls.accept(stream).await {
                            converse(stream, answer).await;
                        }
                    }
                }
            });
        }
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Listener").field(&self.origin).finish()
    }
}

async fn converse<F>(stream: impl AsyncRead + AsyncWrite + Unpin, answer: impl Fn(Request) -> F)
where
    F: Future<Output = Option<Response>>,
{
    let service = service_fn(|request| async {
        let response = match read(request).await {
            Some(request) => answer(request).await.ok_or("no answer")?,
            None => Response::text(413, "the request's body is too large or was cut short"),
        };
        Ok::<_, &str>(http::Response::from(response).map(Full::new))
    });
    // A client that hangs up is no concern of the cloud's.
    _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

async fn read(request: http::Request<Incoming>) -> Option<Request> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, BODY_LIMIT).collect().await.ok()?.to_bytes();
    Some(http::Request::from_parts(head, body).into())
}

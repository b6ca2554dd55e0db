//! Loopback servers that give one fixed answer.

use std::sync::Arc;

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;

pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";

/// Answers every request with `answer` and hangs up. Gives the port.
pub(crate) async fn serve(answer: &'static str, tls: Option<rustls::ServerConfig>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let tls = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = match &tls {
                None => reply(stream, answer).await,
                Some(tls) => async { reply(tls.accept(stream).await?, answer).await }.await,
            };
        }
    });
    port
}

async fn reply(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: &str,
) -> std::io::Result<()> {
    let _request = stream.read(&mut [0; 8192]).await?;
    stream.write_all(answer.as_bytes()).await?;
    stream.shutdown().await
}

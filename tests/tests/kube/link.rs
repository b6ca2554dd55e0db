//! A controller's own way to the API server, which a scenario can break.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

use crate::plane::PLANE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Open,
    /// Connections stay up, and nothing gets through.
    Frozen,
    /// Connections are closed.
    Cut,
}

pub(crate) struct Link {
    /// The service account's, through this link.
    pub(crate) kubeconfig: PathBuf,
    state: watch::Sender<State>,
    abandoned: watch::Sender<()>,
    _listener: JoinSet<()>,
}

impl Link {
    pub(crate) async fn open(dir: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let config = fs::read(&PLANE.account).expect("a kubeconfig");
        let mut config: Value = serde_json::from_slice(&config).expect("JSON");
        let server = &mut config["clusters"][0]["cluster"]["server"];
        let target = server.as_str().expect("a URL").trim_start_matches("https://").to_owned();
        *server = format!("https://{}", listener.local_addr().expect("an address")).into();
        let kubeconfig = dir.join("link.kubeconfig");
        fs::write(&kubeconfig, config.to_string()).expect("the lab's folder is writable");

        let (state, states) = watch::channel(State::Open);
        let (mut tasks, abandoned) = (JoinSet::new(), watch::Sender::new(()));
        let abandoning = abandoned.clone();
        tasks.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, target.clone(), states.clone(), abandoning.subscribe()));
            }
        });
        Self { kubeconfig, state, abandoned, _listener: tasks }
    }

    /// The connections that are open now stay open, and carry nothing ever again. New ones work.
    pub(crate) fn abandon_connections(&self) {
        self.abandoned.send_replace(());
    }

    pub(crate) fn set(&self, state: State) {
        self.state.send_replace(state);
    }
}

async fn relay(
    mut client: TcpStream,
    target: String,
    mut states: watch::Receiver<State>,
    mut abandoned: watch::Receiver<()>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    let mut copying = Box::pin(copy_bidirectional(&mut client, &mut server));
    loop {
        let state = *states.borrow_and_update();
        if state == State::Cut {
            return Ok(());
        }
        tokio::select! {
            biased;
            _ = abandoned.changed() => return std::future::pending().await,
            changed = states.changed() => changed.map_err(io::Error::other)?,
            ended = &mut copying, if state == State::Open => return ended.map(drop),
        }
    }
}

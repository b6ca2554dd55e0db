//! The running lab, reached without the provider.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use diskmoor_contract::{Step, fail};
use diskmoor_core::AttachState;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::lock;

pub(crate) const USER: &str = "lab";
pub(crate) const REGION: &str = "RegionOne";
const PATIENCE: Duration = Duration::from_secs(180);

/// What `lab.json` says.
#[derive(Debug, Deserialize)]
pub(crate) struct Lab {
    #[serde(skip)]
    pub(crate) folder: PathBuf,
    pub(crate) keystone: String,
    pub(crate) nova: String,
    pub(crate) cinder: String,
    pub(crate) password: String,
    image: String,
    script: PathBuf,
    /// Tokens by user, since a login for every case would be most of Keystone's work.
    #[serde(skip)]
    logins: Mutex<BTreeMap<&'static str, Login>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Login {
    token: String,
    pub(crate) user: String,
    pub(crate) project: String,
}

impl Lab {
    pub(crate) fn open(folder: &Path) -> Step<Self> {
        let lab: Self = serde_json::from_slice(&fs::read(folder.join("lab.json"))?)?;
        Ok(Self { folder: folder.to_owned(), ..lab })
    }

    /// Turns one of the fake hypervisor's switches on or off: see `compute.py`.
    pub(crate) fn steer(&self, subject: &str, switch: &str, on: bool) -> Step {
        let path = self.folder.join("steer").join(format!("{subject}.{switch}"));
        match (on, path.exists()) {
            (true, false) => Ok(fs::write(path, "")?),
            (false, true) => Ok(fs::remove_file(path)?),
            _ => Ok(()),
        }
    }

    pub(crate) async fn lose_host(&self, server: &str) -> Step {
        let mut command = tokio::process::Command::new("/usr/bin/python3");
        command.arg("-B").arg(&self.script).arg("lose-host").arg(&self.folder).arg(server);
        if command.status().await?.success() { Ok(()) } else { fail("lose-host failed") }
    }
}

/// One user's requests to the lab.
#[derive(Debug)]
pub(crate) struct Cloud {
    pub(crate) lab: &'static Lab,
    pub(crate) login: Login,
    http: reqwest::Client,
}

pub(crate) fn http_client() -> Step<reqwest::Client> {
    let tuning = diskmoor_core::Tuning::default().request_timeout(PATIENCE * 2);
    Ok(diskmoor_io::http::client(&diskmoor_core::Network::default(), &tuning)?)
}

pub(crate) fn text(value: &Value) -> Step<String> {
    value
        .as_str()
        .map_or_else(|| fail(format_args!("{value} is not text")), |text| Ok(text.to_owned()))
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) async fn until<F: Future<Output = Step<bool>>>(
    what: &str,
    holds: impl Fn() -> F,
) -> Step {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await? {
        if Instant::now() > deadline {
            return fail(format_args!("waited in vain until {what}"));
        }
        sleep(Duration::from_millis(400)).await;
    }
    Ok(())
}

impl Cloud {
    /// Logs in as `user`, to the project of the same name.
    pub(crate) async fn of(lab: &'static Lab, user: &'static str) -> Step<Self> {
        let http = http_client()?;
        if let Some(login) = lock(&lab.logins).get(user).cloned() {
            return Ok(Self { lab, login, http });
        }
        let domain = json!({"id": "default"});
        let body = json!({"auth": {
            "identity": {
                "methods": ["password"],
                "password": {"user": {"name": user, "domain": domain, "password": lab.password}},
            },
            "scope": {"project": {"name": user, "domain": domain}},
        }});
        let reply =
            http.post(format!("{}/v3/auth/tokens", lab.keystone)).json(&body).send().await?;
        let token = reply.headers().get("x-subject-token").and_then(|token| token.to_str().ok());
        let token = token.unwrap_or_default().to_owned();
        let details = reply.error_for_status()?.json::<Value>().await?["token"].take();
        let login = Login {
            token,
            user: text(&details["user"]["id"])?,
            project: text(&details["project"]["id"])?,
        };
        lock(&lab.logins).insert(user, login.clone());
        Ok(Self { lab, login, http })
    }

    /// `path` starts with the service's name. A 404 to a GET gives null, and any other refusal fails.
    pub(crate) async fn call(&self, method: Method, path: &str, body: Value) -> Step<Value> {
        let (status, answer) = self.send(method.clone(), path, body).await?;
        match status {
            StatusCode::NOT_FOUND if method == Method::GET => Ok(Value::Null),
            _ if status.is_success() => Ok(answer),
            _ => fail(format_args!("the lab answered {method} {path} with {status}: {answer}")),
        }
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Step<(StatusCode, Value)> {
        let Lab { keystone, nova, cinder, .. } = self.lab;
        let (url, version) = match path.split_once('/') {
            Some(("nova", rest)) => (format!("{nova}/v2.1/{rest}"), "compute 2.79"),
            Some(("cinder", rest)) => {
                (format!("{cinder}/v3/{}/{rest}", self.login.project), "volume 3.27")
            }
            _ => {
                (format!("{keystone}/v3/{}", path.trim_start_matches("keystone/")), "identity 3.14")
            }
        };
        let request = self.http.request(method, url).header("x-auth-token", &self.login.token);
        let request = request.header("openstack-api-version", version);
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await?;
        Ok((reply.status(), serde_json::from_slice(&reply.bytes().await?).unwrap_or_default()))
    }

    pub(crate) async fn get(&self, path: &str) -> Step<Value> {
        self.call(Method::GET, path, Value::Null).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Step<Value> {
        self.call(Method::POST, path, body).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Step {
        self.call(Method::DELETE, path, Value::Null).await.map(drop)
    }

    pub(crate) async fn server(&self, id: &str) -> Step<Value> {
        Ok(self.get(&format!("nova/servers/{id}")).await?["server"].clone())
    }

    pub(crate) async fn volume(&self, id: &str) -> Step<Value> {
        Ok(self.get(&format!("cinder/volumes/{id}")).await?["volume"].clone())
    }

    /// A running server, which boots from `root` or else from an image.
    pub(crate) async fn create_server(&self, root: Option<&str>) -> Step<String> {
        let mut server = json!({"name": "node", "flavorRef": "1", "networks": "none", "availability_zone": "nova"});
        match root {
            None => server["imageRef"] = self.lab.image.as_str().into(),
            Some(volume) => {
                let bootable = json!({"os-set_bootable": {"bootable": true}});
                self.post(&format!("cinder/volumes/{volume}/action"), bootable).await?;
                server["block_device_mapping_v2"] = json!([{"uuid": volume, "source_type": "volume", "destination_type": "volume", "boot_index": 0}]);
            }
        }
        let id =
            text(&self.post("nova/servers", json!({"server": server})).await?["server"]["id"])?;
        self.server_becomes(&id, "ACTIVE").await?;
        Ok(id)
    }

    /// A free volume. `fields` add to the request.
    pub(crate) async fn create_volume(&self, mut fields: Value) -> Step<String> {
        fields["size"] = 1.into();
        let id =
            text(&self.post("cinder/volumes", json!({"volume": fields})).await?["volume"]["id"])?;
        self.volume_becomes(&id, "available").await?;
        Ok(id)
    }

    /// Begins one of a server's actions, such as `os-stop`.
    pub(crate) async fn begin(&self, server: &str, action: &str) -> Step {
        self.post(&format!("nova/servers/{server}/action"), json!({action: null})).await.map(drop)
    }

    /// Finishes even while the provider's operations are held, since a case waits for it.
    pub(crate) async fn act(&self, server: &str, action: &str, status: &str) -> Step {
        self.lab.steer(server, "free-power", true)?;
        self.begin(server, action).await?;
        self.server_becomes(server, status).await?;
        self.lab.steer(server, "free-power", false)
    }

    async fn server_becomes(&self, id: &str, status: &str) -> Step {
        let arrived = || async {
            let server = self.server(id).await?;
            if server["status"] == "ERROR" {
                return fail(format_args!("server {id} failed: {}", server["fault"]));
            }
            Ok(server["status"] == status && server["OS-EXT-STS:task_state"].is_null())
        };
        until(&format!("server {id} is {status}"), arrived).await
    }

    async fn volume_becomes(&self, id: &str, status: &str) -> Step {
        let arrived = || async { Ok(self.volume(id).await?["status"] == status) };
        until(&format!("volume {id} is {status}"), arrived).await
    }

    /// Deletes a server or a volume, and waits until it is gone.
    pub(crate) async fn remove(&self, path: &str) -> Step {
        self.delete(path).await?;
        until(&format!("{path} is gone"), || async { Ok(self.get(path).await?.is_null()) }).await
    }

    pub(crate) async fn attach(&self, server: &str, volume: &str) -> Step {
        let body = json!({"volumeAttachment": {"volumeId": volume}});
        self.post(&format!("nova/servers/{server}/os-volume_attachments"), body).await?;
        self.volume_becomes(volume, "in-use").await
    }

    pub(crate) async fn detach(&self, server: &str, volume: &str) -> Step {
        let path = format!("nova/servers/{server}/os-volume_attachments/{volume}");
        self.remove(&path).await
    }

    /// Cinder's attachment records that match `filter`.
    pub(crate) async fn records(&self, filter: &str) -> Step<Vec<Value>> {
        Ok(items(&self.get(&format!("cinder/attachments?{filter}")).await?["attachments"]).to_vec())
    }

    /// Who holds a volume, by Cinder's records and its status.
    pub(crate) async fn holders(&self, volume: &str) -> Step<BTreeMap<String, AttachState>> {
        let status = self.volume(volume).await?["status"].clone();
        let mut holders = BTreeMap::new();
        for record in self.records(&format!("volume_id={volume}")).await? {
            let state = match (record["status"].as_str(), status.as_str()) {
                (Some("attached"), Some("detaching")) => AttachState::Detaching,
                (Some("attached"), _) => AttachState::Attached,
                _ => AttachState::Attaching,
            };
            holders.insert(text(&record["instance"])?, state);
        }
        Ok(holders)
    }
}

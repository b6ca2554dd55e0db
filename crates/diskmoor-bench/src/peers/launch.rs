//! The flags, variables and files that point each program at a simulator.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use diskmoor_sim::{
    Cloud, Simulator,
    unstable::{azure, gce},
};
use serde_json::{Value, json};
use tokio::process::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Ours,
    Upstream,
}

struct Setup<'a> {
    sim: &'a Simulator,
    folder: &'a Path,
    /// What the simulator offers its clients.
    variables: BTreeMap<String, String>,
}

/// The command that serves CSI on `socket`. It sees none of the user's variables.
pub(super) async fn command(
    side: Side,
    sim: &Simulator,
    folder: &Path,
    drivers: &Path,
    socket: &str,
) -> Result<Command> {
    let setup = Setup { sim, folder, variables: sim.environment(folder)? };
    let ca_file = setup.write("ca.pem", sim.ca_pem().unwrap_or_default())?;
    let program = match (side, sim.cloud()) {
        (Side::Ours, _) => std::env::current_exe()?.with_file_name("diskmoor"),
        (_, Cloud::Azure) => drivers.join("azurediskplugin"),
        (_, Cloud::Gce) => drivers.join("gce-pd-csi-driver"),
        (_, Cloud::OpenStack) => drivers.join("cinder-csi-plugin"),
        (_, cloud) => bail!("there is no upstream driver to run for {cloud}"),
    };
    let mut command = Command::new(program);
    command.env_clear().env("HOME", folder).env("SSL_CERT_FILE", &ca_file);
    command.env("AWS_EC2_METADATA_DISABLED", "true").env("GCE_METADATA_HOST", "127.0.0.1:9");
    match (side, sim.cloud()) {
        (Side::Ours, _) => {
            setup.ours(command.args(["csi", "--listen", socket, "--ca-file", &ca_file]))?
        }
        (_, Cloud::Azure) => setup.azure(command.args(["--endpoint", socket]))?,
        (_, Cloud::Gce) => setup.gce(command.args(["--endpoint", socket])).await?,
        _ => setup.cinder(command.args(["--endpoint", socket]))?,
    }
    Ok(command)
}

impl Setup<'_> {
    /// Writes a file, and gives its path.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<String> {
        let path = self.folder.join(name);
        fs::write(&path, content)?;
        Ok(path.display().to_string())
    }

    fn ours(&self, command: &mut Command) -> Result<()> {
        command.args([
            "--driver-name",
            "bench.example.com",
            "--provider",
            self.sim.cloud().as_str(),
        ]);
        command.envs(&self.variables);
        if let Some(file) = self.variables.get("AZURE_CREDENTIAL_FILE") {
            // The upstream driver is told so too. It spares both a search of the scale sets.
            let mut config: Value = serde_json::from_slice(&fs::read(file)?)?;
            config["vmType"] = "standard".into();
            fs::write(file, config.to_string())?;
        }
        Ok(())
    }

    fn azure(&self, command: &mut Command) -> Result<()> {
        // With a client secret, the driver would ask Microsoft about the login endpoint.
        let config = json!({
            "cloud": azure::CLOUD,
            "resourceManagerEndpoint": self.sim.endpoint(),
            "tenantId": azure::TENANT,
            "subscriptionId": azure::SUBSCRIPTION,
            "resourceGroup": azure::GROUP,
            "location": azure::LOCATION,
            "vmType": "standard",
            "useManagedIdentityExtension": true,
            "useInstanceMetadata": false,
        });
        command.env("AZURE_CREDENTIAL_FILE", self.write("driver.json", config.to_string())?);
        command.env("IDENTITY_ENDPOINT", format!("{}/msi/token", self.sim.endpoint()));
        command.env("IDENTITY_HEADER", self.sim.secret());
        command.args(["--allow-empty-cloud-config=false", "--disable-avset-nodes=false"]);
        Ok(())
    }

    async fn gce(&self, command: &mut Command) -> Result<()> {
        let (origin, project, account) = (self.sim.endpoint(), gce::PROJECT, gce::SERVICE_ACCOUNT);
        let ca = reqwest::Certificate::from_pem(self.sim.ca_pem().unwrap_or_default().as_bytes())?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([ca]).build()?;
        let request =
            client.post(format!("{origin}/v1/projects/{project}/serviceAccounts/{account}/keys"));
        let answer = request.bearer_auth(self.sim.issue_token()).json(&json!({})).send().await?;
        let key: Value = answer.error_for_status()?.json().await?;
        let key = STANDARD.decode(key["privateKeyData"].as_str().context("no key was made")?)?;
        command.env("GOOGLE_APPLICATION_CREDENTIALS", self.write("key.json", key)?);
        let config = format!("[global]\nproject-id = {project}\nzone = {}\n", gce::ZONES[0]);
        command.arg("--cloud-config").arg(self.write("gce.conf", config)?);
        command.args([
            "--compute-endpoint",
            origin,
            "--run-node-service=false",
            "--enable-data-cache",
        ]);
        Ok(())
    }

    fn cinder(&self, command: &mut Command) -> Result<()> {
        let mut config = "[Global]\n".to_owned();
        for (key, variable) in [
            ("auth-url", "OS_AUTH_URL"),
            ("username", "OS_USERNAME"),
            ("password", "OS_PASSWORD"),
            ("tenant-name", "OS_PROJECT_NAME"),
            ("domain-name", "OS_USER_DOMAIN_NAME"),
            ("region", "OS_REGION_NAME"),
        ] {
            let value = self.variables.get(variable).with_context(|| format!("no {variable}"))?;
            config += &format!("{key} = \"{value}\"\n");
        }
        command.arg("--cloud-config").arg(self.write("cloud.conf", config)?);
        command.arg("--provide-node-service=false");
        Ok(())
    }
}

//! The three kinds of identity, and tokens that the caller brings. The simulator plays both Entra ID
//! and the metadata service.

use std::fs;

use diskmoor_azure::Azure;
use diskmoor_contract::Step;
use diskmoor_core::{ErrorKind, Network, VolumeProvider};
use diskmoor_sim::unstable::{
    Class, Effect, Response, Rule,
    azure::{CLIENT, TENANT},
};
use futures::future::join_all;
use serde_json::json;

use crate::{
    adapter::{STANDALONE, azure_json, builder_from, builder_with_token},
    scene::{Scene, tuning},
};

pub(crate) async fn a_client_secret_signs_in_over_tls_for_its_own_cloud() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let mut client = scene.rig.tls_client(tuning())?;
    let mut file = azure_json(&client);
    file["cloud"] = "AzureChinaCloud".into();
    let untrusting = builder_from(&file, &client)?.build().await?;
    let error = untrusting.instance_exists(&scene.vm).await.unwrap_err();
    assert!(error.to_string().contains("unknown authority"), "{error}");
    assert!(scene.requests(Class::Login).is_empty());

    client.network = Network::default().extra_ca(client.sim.ca_pem().unwrap());
    let azure = builder_from(&file, &client)?.build().await?;
    azure.attach(&scene.vm, &scene.disk, &Default::default()).await?;
    let [login] = &scene.requests(Class::Login)[..] else { panic!("it did not sign in once") };
    let scope = "scope=https%3A%2F%2Fmanagement.chinacloudapi.cn%2F.default";
    assert!(login.request.text().contains(scope));
    Ok(())
}

pub(crate) async fn a_wrong_secret_is_reported_in_entras_words() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    scene.with(|stage| stage.world.auth.rotate());
    let error = scene.attach(&scene.disk).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.cloud_code()),
        (ErrorKind::Unauthenticated, Some("invalid_client"))
    );
    assert!(error.to_string().contains("AADSTS7000215") && !error.may_have_happened(), "{error}");
    Ok(())
}

pub(crate) async fn workload_identity_reads_a_rotated_token() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let (client, folder) = (scene.client(), tempfile::tempdir()?);
    let path = folder.path().join("token");
    let file = json!({
        "tenantId": TENANT,
        "aadClientId": CLIENT,
        "useFederatedWorkloadIdentityExtension": true,
        "aadFederatedTokenFile": path,
    });
    let error = builder_from(&file, &client)?.build().await.unwrap_err();
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");

    fs::write(&path, format!("\u{feff}{}\r\n", client.secret()))?;
    let azure = builder_from(&file, &client)?.build().await?;
    assert!(azure.instance_exists(&scene.vm).await?);
    scene.with(|stage| stage.world.auth.rotate());
    fs::write(&path, client.secret())?;
    assert!(azure.instance_exists(&scene.vm).await?);
    let logins = scene.requests(Class::Login);
    assert_eq!(logins.len(), 2);
    assert!(logins.iter().all(|login| login.request.text().contains("client_assertion=")));
    Ok(())
}

pub(crate) async fn a_managed_identity_is_named_by_client_id_or_resource_id() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let resource = "/subscriptions/s/resourceGroups/g/providers/Microsoft.ManagedIdentity/\
                    userAssignedIdentities/kubelet";
    let signed_in_as = async |identity: &str| -> Step<Azure> {
        let file = json!({"useManagedIdentityExtension": true, "userAssignedIdentityID": identity});
        Ok(builder_from(&file, &scene.client())?.build().await?)
    };
    for (identity, expected) in
        [("", [None, None]), (CLIENT, [Some(CLIENT), None]), (resource, [None, Some(resource)])]
    {
        assert!(signed_in_as(identity).await?.instance_exists(&scene.vm).await?);
        let login = scene.requests(Class::Login).pop().unwrap().request;
        assert_eq!(login.param("resource").unwrap(), "https://management.azure.com");
        let named = [login.param("client_id"), login.param("msi_res_id")];
        assert_eq!(named.each_ref().map(Option::as_deref), expected);
    }
    let error = signed_in_as("stranger").await?.instance_exists(&scene.vm).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unauthenticated);
    Ok(())
}

pub(crate) async fn concurrent_calls_share_each_sign_in() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let vms: Vec<_> = (0..3).map(|_| scene.add_vm(&[])).collect();
    for logins in 1..=2 {
        for exists in join_all(vms.iter().map(|vm| scene.azure.instance_exists(vm))).await {
            assert!(exists?);
        }
        assert_eq!(scene.requests(Class::Login).len(), logins);
        scene.with(|stage| stage.world.auth.expire_tokens());
    }
    Ok(())
}

pub(crate) async fn a_failing_authority_is_an_outage_and_an_odd_answer_shows_no_token() -> Step {
    let odd = |body| Effect::Answer(Response::json(200, &body));
    for (effect, kind) in [
        (Effect::ServerError, ErrorKind::Unavailable),
        (Effect::Throttle(None), ErrorKind::Throttled),
        (odd(json!({"expires_in": "hunter2"})), ErrorKind::Unauthenticated),
        (
            odd(json!({"access_token": "hunter2", "expires_in": i64::MAX})),
            ErrorKind::Unauthenticated,
        ),
        (odd(json!({})), ErrorKind::Unauthenticated),
    ] {
        let scene = Scene::new(STANDALONE).await?;
        scene.with(|stage| stage.faults.inject(Rule::new(effect).on(Class::Login)));
        let error = scene.azure.instance_exists(&scene.vm).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
    Ok(())
}

pub(crate) async fn a_token_file_or_source_is_asked_again() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let (client, file) = (scene.client(), tempfile::NamedTempFile::new()?);
    fs::write(file.path(), client.token())?;
    let from_file = builder_with_token(&client).token_file(file.path()).build().await?;
    let source = client.clone();
    let from_source =
        builder_with_token(&client).token_source(move || std::future::ready(Ok(source.token())));
    let fixed = builder_with_token(&client).build().await?;

    scene.with(|stage| stage.world.auth.expire_tokens());
    fs::write(file.path(), format!("{}\r\n", client.token()))?;
    assert!(from_file.instance_exists(&scene.vm).await?);
    assert!(from_source.build().await?.instance_exists(&scene.vm).await?);
    assert_eq!(
        fixed.instance_exists(&scene.vm).await.unwrap_err().kind(),
        ErrorKind::Unauthenticated
    );
    Ok(())
}

pub(crate) async fn no_credentials_is_an_error_before_any_request() -> Step {
    let error = Azure::builder().build().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains("AZURE_CREDENTIAL_FILE"), "{error}");
    Ok(())
}

//! IDs and bare node names.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use diskmoor_contract::Step;
use diskmoor_core::{ErrorKind, InstanceId, Result, VolumeProvider};
use diskmoor_sim::unstable::{
    Class, Deletion, Effect, Response, Rewrite, Rule,
    azure::{SUBSCRIPTION, attr},
};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    adapter::{
        FLEXIBLE, STANDALONE, UNIFORM, azure_json, builder_from, builder_with_token, node_name,
    },
    front::send,
    scene::Scene,
};

async fn resolve(scene: &Scene, name: &str) -> Result<InstanceId> {
    scene.azure.resolve_instance(&name.into()).await
}

fn name_of(scene: &Scene, vm: &InstanceId) -> InstanceId {
    scene.with(|stage| node_name(&stage.world, vm.as_str())).into()
}

fn delete(scene: &Scene, vm: &InstanceId) {
    scene.with(|stage| stage.world.delete_instance(vm.as_str(), Deletion::Clean));
}

pub(crate) async fn a_member_is_found_by_a_prefix_that_is_not_its_sets_name() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let members: Vec<_> = (0..40).map(|_| scene.add_vm(&[(attr::SCALE_SET, "db")])).collect();
    assert_eq!(resolve(&scene, "AKS-db-000011").await?, members[37]);
    assert!(!scene.azure.instance_exists(&"db000011".into()).await?);
    Ok(())
}

pub(crate) async fn a_member_that_lists_miss_is_found_and_a_deleted_one_is_gone() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    scene.set_on_vm(attr::UNLISTED, "");
    let name = name_of(&scene, &scene.vm);
    assert!(scene.azure.instance_exists(&name).await?);
    delete(&scene, &scene.vm);
    assert!(!scene.azure.instance_exists(&name).await?);
    assert_eq!(resolve(&scene, name.as_str()).await?, scene.vm);
    Ok(())
}

pub(crate) async fn a_vm_whose_name_looks_like_a_members_is_that_vm() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let lookalike =
        [(attr::KIND, "standalone"), (attr::NAME, "aks-pool1-00000z"), (attr::UNLISTED, "")];
    let vm = scene.add_vm(&lookalike);
    assert_eq!(resolve(&scene, "aks-pool1-00000z").await?, vm);
    Ok(())
}

pub(crate) async fn a_name_that_two_machines_have_is_refused() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let name = name_of(&scene, &scene.vm);
    scene.add_vm(&[(attr::KIND, "standalone"), (attr::NAME, name.as_str())]);
    let error = resolve(&scene, name.as_str()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains(scene.vm.as_str()), "{error}");
    Ok(())
}

pub(crate) async fn a_flexible_member_made_after_the_last_list_is_found() -> Step {
    let scene = Scene::new(FLEXIBLE).await?;
    assert_eq!(resolve(&scene, name_of(&scene, &scene.vm).as_str()).await?, scene.vm);
    let new = scene.add_vm(&[(attr::COMPUTER_NAME, "Worker-B")]);
    assert_eq!(resolve(&scene, "worker-b").await?, new);
    Ok(())
}

pub(crate) async fn a_name_that_passed_to_another_machine_is_never_gone() -> Step {
    let scene = Scene::new(FLEXIBLE).await?;
    let (name, old) = ("worker".into(), scene.add_vm(&[(attr::COMPUTER_NAME, "worker")]));
    assert!(scene.azure.instance_exists(&name).await?);
    delete(&scene, &old);
    let new = scene.add_vm(&[(attr::COMPUTER_NAME, "worker")]);
    assert!(scene.azure.instance_exists(&name).await.unwrap_err().is_retryable());
    assert!(scene.azure.instance_exists(&name).await?);
    assert_eq!(resolve(&scene, "worker").await?, new);
    Ok(())
}

pub(crate) async fn a_failed_list_never_makes_a_name_gone() -> Step {
    let scene = Scene::new(FLEXIBLE).await?;
    let standalone = scene.add_vm(&[(attr::KIND, "standalone"), (attr::NAME, "web")]);
    scene.with(|s| s.faults.inject(Rule::new(Effect::Deny).on_call("VirtualMachines_List")));
    let error = scene.azure.instance_exists(&name_of(&scene, &scene.vm)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    assert_eq!(resolve(&scene, "web").await?, standalone);
    Ok(())
}

pub(crate) async fn a_missing_group_is_absence_only_in_a_full_id() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let (client, name) = (scene.client(), name_of(&scene, &scene.vm));
    for vm_type in ["vmss", "standard"] {
        let mut file = azure_json(&client);
        (file["resourceGroup"], file["vmType"]) = ("misspelt".into(), vm_type.into());
        let azure = builder_from(&file, &client)?.build().await?;
        let error = azure.instance_exists(&name).await.unwrap_err();
        assert_eq!(error.cloud_code(), Some("ResourceGroupNotFound"));
    }
    let in_deleted_group = scene.vm.as_str().replace("sim-nodes", "deleted").into();
    assert!(!scene.azure.instance_exists(&in_deleted_group).await?);
    Ok(())
}

pub(crate) async fn a_member_is_gone_with_its_set_and_if_it_never_was() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    for id in [scene.vm.as_str().replace("pool1", "pool9"), format!("{}77", scene.vm)] {
        assert!(!scene.azure.instance_exists(&id.into()).await?);
    }
    Ok(())
}

pub(crate) async fn a_node_name_needs_a_group() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let (builder, name) = (builder_with_token(&scene.client()), name_of(&scene, &scene.vm));
    let error = builder.clone().build().await?.instance_exists(&name).await.unwrap_err();
    assert!(error.to_string().contains("AZURE_RESOURCE_GROUP"), "{error}");
    let azure = builder.node_group(SUBSCRIPTION, "SIM-nodes").build().await?;
    assert_eq!(azure.resolve_instance(&name).await?, scene.vm);
    Ok(())
}

pub(crate) async fn a_name_from_another_group_is_an_error() -> Step {
    for (adapter, naming) in
        [(STANDALONE, attr::NAME), (FLEXIBLE, attr::SCALE_SET), (UNIFORM, attr::SCALE_SET)]
    {
        let scene = Scene::new(adapter).await?;
        let vm = scene.add_vm(&[(attr::GROUP, "other"), (naming, "far")]);
        let name = name_of(&scene, &vm);
        let error = scene.azure.instance_exists(&name).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{adapter:?}");
        assert!(error.to_string().contains(vm.as_str()), "{error}");
        delete(&scene, &vm);
        assert!(!scene.azure.instance_exists(&name).await?, "{adapter:?}");
    }
    Ok(())
}

pub(crate) async fn a_namesake_in_another_group_does_not_keep_a_known_node_alive() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let (name, ours) = ("web".into(), scene.add_vm(&[(attr::NAME, "web")]));
    scene.add_vm(&[(attr::NAME, "web"), (attr::GROUP, "other")]);
    assert!(scene.azure.instance_exists(&name).await?);
    delete(&scene, &ours);
    // The first answer is about the remembered VM, and the second looks the name up again.
    for _ in 0..2 {
        assert!(!scene.azure.instance_exists(&name).await?);
    }
    Ok(())
}

pub(crate) async fn only_a_denial_excuses_the_look_at_other_groups() -> Step {
    for (effect, expected) in
        [(Effect::Deny, Ok(false)), (Effect::ServerError, Err(ErrorKind::Unavailable))]
    {
        let scene = Scene::new(STANDALONE).await?;
        scene.with(|s| s.faults.inject(Rule::new(effect).on_call("VirtualMachines_ListAll")));
        let answer = scene.azure.instance_exists(&"nobody".into()).await;
        assert_eq!(answer.map_err(|error| error.kind()), expected);
    }
    Ok(())
}

pub(crate) async fn a_vm_outside_the_pinned_location_is_an_error() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let pinned = |location| builder_with_token(&scene.client()).pin_region(location).build();
    assert!(pinned("East US 2").await?.instance_exists(&scene.vm).await?);
    let error = pinned("westus").await?.instance_exists(&scene.vm).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    Ok(())
}

/// Neither a question nor a detach may take `id` for a machine that is gone.
async fn assert_refused(scene: &Scene, id: &str, names: &str) {
    let id = id.into();
    let asked = scene.azure.power_state(&id).await.unwrap_err();
    let detached = scene.azure.detach(&id, &scene.disk, &Default::default()).await.unwrap_err();
    for error in [asked, detached] {
        assert!(error.is_setup_fault() && error.to_string().contains(names), "{id}: {error}");
    }
}

pub(crate) async fn no_name_that_azure_shows_for_a_living_vm_is_gone() -> Step {
    for adapter in [STANDALONE, FLEXIBLE, UNIFORM] {
        let scene = Scene::new(adapter).await?;
        scene.set_on_vm(attr::HOST_NAME, "Renamed.corp.example");
        assert_refused(&scene, "renamed", scene.vm.as_str()).await;
        let shown: Value =
            send(&scene, Method::GET, scene.vm.as_str(), &Value::Null).await?.json()?;
        assert_refused(&scene, shown["properties"]["vmId"].as_str().unwrap(), "full ID").await;
        assert_eq!(resolve(&scene, shown["name"].as_str().unwrap()).await?, scene.vm);
    }
    let scene = Scene::new(STANDALONE).await?;
    for group in ["sim-nodes", "other"] {
        let vm = scene.add_vm(&[(attr::COMPUTER_NAME, "db1"), (attr::GROUP, group)]);
        assert_refused(&scene, "db1", vm.as_str()).await;
        delete(&scene, &vm);
    }
    assert!(!scene.azure.instance_exists(&"db1".into()).await?);
    Ok(())
}

pub(crate) async fn a_deleted_node_whose_restored_copy_has_its_computer_name_is_not_gone() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let old = scene.add_vm(&[(attr::NAME, "db1")]);
    let copy = scene.add_vm(&[(attr::NAME, "restored"), (attr::COMPUTER_NAME, "db1")]);
    assert_eq!(resolve(&scene, "db1").await?, old, "a VM's own name comes first");
    delete(&scene, &old);
    assert!(scene.azure.instance_exists(&"db1".into()).await.unwrap_err().is_retryable());
    assert_refused(&scene, "db1", copy.as_str()).await;
    sleep(Duration::from_secs(11)).await;
    assert!(!scene.azure.instance_exists(&old).await?);
    Ok(())
}

pub(crate) async fn vm_type_standard_hides_no_scale_set_member() -> Step {
    for adapter in [FLEXIBLE, UNIFORM] {
        let scene = Scene::new(adapter).await?;
        let (client, name) = (scene.client(), name_of(&scene, &scene.vm));
        let mut file = azure_json(&client);
        file["vmType"] = "standard".into();
        let azure = builder_from(&file, &client)?.build().await?;
        assert_eq!(azure.resolve_instance(&name).await?, scene.vm);
        let deny = Rule::new(Effect::Deny).on_call("VirtualMachineScaleSets_List");
        scene.with(|stage| stage.faults.inject(deny));
        assert!(!azure.instance_exists(&"nobody".into()).await?);
    }
    Ok(())
}

pub(crate) async fn calls_that_arrive_together_share_the_look_up_of_a_name() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let (client, name) = (scene.client(), name_of(&scene, &scene.vm));
    let mut file = azure_json(&client);
    file["vmType"] = "standard".into();
    let azure = builder_from(&file, &client)?.build().await?;
    let before = scene.requests(Class::Read).len();
    let found =
        futures::future::try_join_all((0..5).map(|_| azure.resolve_instance(&name))).await?;
    assert_eq!(found, vec![scene.vm.clone(); 5]);
    assert_eq!(scene.requests(Class::Read).len() - before, 1);
    Ok(())
}

pub(crate) async fn another_clouds_bare_id_is_an_error_unless_a_vm_is_named_so() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    for id in [
        "i-0123456789abcdef0",
        "i-12345678",
        "4567890123456789012",
        "3",
        "0b7e5d1c-42aa-4c6f-9d10-5f3e8a7b6c21",
        "10.0.0.4",
        "db1.internal.cloudapp.net",
    ] {
        assert_refused(&scene, id, "looks like").await;
        let vm = scene.add_vm(&[(attr::NAME, id)]);
        assert_eq!(resolve(&scene, id).await?, vm);
    }
    Ok(())
}

pub(crate) async fn a_flexible_member_is_found_under_its_own_set_only() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let under = |set: &str, name: &str| {
        let (compute, _) = scene.vm.as_str().split_once("/virtualMachineScaleSets").unwrap();
        format!("azure://{compute}/virtualMachineScaleSets/{set}/virtualMachines/{name}")
    };
    for name in ["flex_12345678", "worker-b"] {
        let vm = scene.add_vm(&[
            (attr::KIND, "flexible"),
            (attr::SCALE_SET, "flex"),
            (attr::NAME, name),
        ]);
        assert_eq!(resolve(&scene, &under("Flex", name)).await?, vm);
        assert_refused(&scene, &under("pool1", name), "not a member").await;
        delete(&scene, &vm);
        assert!(!scene.azure.instance_exists(&under("flex", name).into()).await?);
    }
    let computer_name = name_of(&scene, &scene.vm);
    assert_refused(&scene, &under("pool1", computer_name.as_str()), "has a number").await;
    Ok(())
}

pub(crate) async fn gardeners_id_is_a_node_name_with_a_location() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let vm = scene.add_vm(&[(attr::NAME, "shoot--a--b-worker-z1")]);
    assert_eq!(resolve(&scene, "azure:///eastus2/shoot--a--b-worker-z1").await?, vm);
    assert_refused(&scene, "azure:///westus/shoot--a--b-worker-z1", "not in westus").await;
    assert!(!scene.azure.instance_exists(&"azure:///eastus2/nobody".into()).await?);

    let client = scene.client();
    let pinned = builder_from(&azure_json(&client), &client)?.pin_region("eastus2").build().await?;
    let elsewhere = pinned.instance_exists(&"azure:///westus/nobody".into()).await;
    assert!(elsewhere.unwrap_err().is_setup_fault());
    Ok(())
}

pub(crate) async fn a_list_that_never_ends_is_refused_after_a_few_pages() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let (endpoint, pages) = (scene.client().endpoint, AtomicU32::new(0));
    let endless = Rewrite(Arc::new(move |_| {
        let page = pages.fetch_add(1, Ordering::Relaxed);
        let list = format!(
            "subscriptions/{SUBSCRIPTION}/resourceGroups/sim-nodes/providers/Microsoft.Compute/virtualMachines"
        );
        let link = format!("{endpoint}/{list}?api-version=2024-07-01&page={page}");
        Response::json(200, &json!({"value": [], "nextLink": link}))
    }));
    scene.with(|s| {
        s.faults.inject(Rule::new(Effect::Rewrite(endless)).on_call("VirtualMachines_List"))
    });
    let error = scene.azure.instance_exists(&"nobody".into()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Other, "{error}");
    assert!(scene.requests(Class::Read).len() < 110);
    Ok(())
}

//! IDs and bare node names.

use diskmoor_contract::Step;
use diskmoor_core::{ErrorKind, InstanceId, Result, VolumeProvider};
use diskmoor_sim::unstable::{
    Deletion, Effect, Rule,
    azure::{SUBSCRIPTION, attr},
};

use crate::{
    adapter::{
        FLEXIBLE, STANDALONE, UNIFORM, azure_json, builder_from, builder_with_token, node_name,
    },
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

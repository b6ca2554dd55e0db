version: 1
cloud: azure
source: diskmoor's own simulator
case: c06_attach_returns_with_the_disk_attached
settings:
  group: sim-nodes
  subscription: 90000000-0000-0000-0000-000000000001
clients:
- 6
turns:
- client: 0
  call:
    method: check_attach
    instances:
    - /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/virtualMachines/vm-2
    disks:
    - /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/disks/disk-1
  exchanges:
  - request:
      line: POST /TENANT/oauth2/v2.0/token
      body: (a login)
    response:
      status: 200
      headers:
        content-type: application/json
      body: '{"access_token":"SCRUBBED","expires_in":3599,"ext_expires_in":3599,"token_type":"Bearer"}'
  - request:
      line: GET /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/virtualMachines/vm-2?api-version=2024-07-01&%24expand=instanceView
    response:
      status: 200
      headers:
        content-type: application/json; charset=utf-8
        etag: "\"2\""
      body: &text1 '{"etag":"\"2\"","id":"/subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/SIM-NODES/providers/Microsoft.Compute/virtualMachines/vm-2","location":"eastus2","name":"vm-2","properties":{"hardwareProfile":{"vmSize":"Standard_D16s_v3"},"instanceView":{"computerName":"host-2","disks":[{"name":"osdisk_2","statuses":[{"code":"ProvisioningState/succeeded","displayStatus":"succeeded","level":"Info"}]}],"statuses":[{"code":"ProvisioningState/succeeded","displayStatus":"succeeded","level":"Info"},{"code":"PowerState/running","displayStatus":"running","level":"Info"}]},"osProfile":{"adminUsername":"SCRUBBED","computerName":"host-2"},"provisioningState":"Succeeded","storageProfile":{"dataDisks":[],"diskControllerType":"SCSI","osDisk":{"caching":"ReadWrite","createOption":"FromImage","deleteOption":"Detach","diskSizeGB":32,"managedDisk":{"id":"/subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/SIM-NODES/providers/Microsoft.Compute/disks/osdisk_2","storageAccountType":"Premium_LRS"},"name":"osdisk_2","osType":"Linux"}},"timeCreated":"2026-01-05T09:30:00.1234567+00:00","vmId":"17ae7af5-bfa4-aee2-9639-5bcdf8ed31bc"},"type":"Microsoft.Compute/virtualMachines","zones":["1"]}'
  - request:
      line: GET /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/disks/disk-1?api-version=2024-03-02
    response:
      status: 200
      headers:
        content-type: application/json; charset=utf-8
      body: &text2 '{"id":"/subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/SIM-NODES/providers/Microsoft.Compute/disks/disk-1","location":"eastus2","name":"disk-1","properties":{"creationData":{"createOption":"Empty"},"diskSizeGB":32,"diskState":"Unattached","provisioningState":"Succeeded","timeCreated":"2026-01-05T09:30:00.1234567+00:00","uniqueId":"1706952b-f5b5-63da-7c25-b98700916b0b"},"sku":{"name":"Premium_LRS"},"type":"Microsoft.Compute/disks","zones":["1"]}'
  result: '"done"'
- client: 0
  call:
    method: attach
    instances:
    - /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/virtualMachines/vm-2
    disks:
    - /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/disks/disk-1
  exchanges:
  - request:
      line: GET /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/virtualMachines/vm-2?api-version=2024-07-01&%24expand=instanceView
    response:
      status: 200
      headers:
        content-type: application/json; charset=utf-8
        etag: "\"2\""
      body: *text1
  - request:
      line: GET /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/disks/disk-1?api-version=2024-03-02
    response:
      status: 200
      headers:
        content-type: application/json; charset=utf-8
      body: *text2
  - request:
      line: POST /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/virtualMachines/vm-2/attachDetachDataDisks?api-version=2024-07-01
      body: '{"dataDisksToAttach":[{"caching":"ReadOnly","deleteOption":"Detach","diskId":"/subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/SIM-NODES/providers/Microsoft.Compute/disks/disk-1","lun":0}]}'
    response:
      status: 200
      headers:
        azure-asyncoperation: http://{server}/subscriptions/90000000-0000-0000-0000-000000000001/providers/Microsoft.Compute/locations/eastus2/operations/09e4a710-0000-4000-8000-000000000001?api-version=2024-07-01&c=SCRUBBED&s=SCRUBBED&h=SCRUBBED
        content-type: application/json; charset=utf-8
      body: '{"dataDisks":[{"caching":"ReadOnly","createOption":"Attach","deleteOption":"Detach","diskSizeGB":32,"lun":0,"managedDisk":{"id":"/subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/SIM-NODES/providers/Microsoft.Compute/disks/disk-1","storageAccountType":"Premium_LRS"},"name":"disk-1","toBeDetached":false,"writeAcceleratorEnabled":false}],"diskControllerType":"SCSI","osDisk":{"caching":"ReadWrite","createOption":"FromImage","deleteOption":"Detach","diskSizeGB":32,"managedDisk":{"id":"/subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/SIM-NODES/providers/Microsoft.Compute/disks/osdisk_2","storageAccountType":"Premium_LRS"},"name":"osdisk_2","osType":"Linux"}}'
  - request:
      line: GET /subscriptions/90000000-0000-0000-0000-000000000001/providers/Microsoft.Compute/locations/eastus2/operations/09e4a710-0000-4000-8000-000000000001?api-version=2024-07-01&c=SCRUBBED&s=SCRUBBED&h=SCRUBBED
    response:
      status: 200
      headers:
        content-type: application/json; charset=utf-8
      body: '{"endTime":"2026-12-25T11:15:15.974614237+00:00","name":"09e4a710-0000-4000-8000-000000000001","startTime":"2026-12-25T11:15:15.920586648+00:00","status":"Succeeded"}'
  - request:
      line: GET /subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/sim-nodes/providers/Microsoft.Compute/virtualMachines/vm-2?api-version=2024-07-01&%24expand=instanceView
    response:
      status: 200
      headers:
        content-type: application/json; charset=utf-8
        etag: "\"6\""
      body: '{"etag":"\"6\"","id":"/subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/SIM-NODES/providers/Microsoft.Compute/virtualMachines/vm-2","location":"eastus2","name":"vm-2","properties":{"hardwareProfile":{"vmSize":"Standard_D16s_v3"},"instanceView":{"computerName":"host-2","disks":[{"name":"osdisk_2","statuses":[{"code":"ProvisioningState/succeeded","displayStatus":"succeeded","level":"Info"}]},{"name":"disk-1","statuses":[{"code":"ProvisioningState/succeeded","displayStatus":"succeeded","level":"Info"}]}],"statuses":[{"code":"ProvisioningState/succeeded","displayStatus":"succeeded","level":"Info"},{"code":"PowerState/running","displayStatus":"running","level":"Info"}]},"osProfile":{"adminUsername":"SCRUBBED","computerName":"host-2"},"provisioningState":"Succeeded","storageProfile":{"dataDisks":[{"caching":"ReadOnly","createOption":"Attach","deleteOption":"Detach","diskSizeGB":32,"lun":0,"managedDisk":{"id":"/subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/SIM-NODES/providers/Microsoft.Compute/disks/disk-1","storageAccountType":"Premium_LRS"},"name":"disk-1","toBeDetached":false,"writeAcceleratorEnabled":false}],"diskControllerType":"SCSI","osDisk":{"caching":"ReadWrite","createOption":"FromImage","deleteOption":"Detach","diskSizeGB":32,"managedDisk":{"id":"/subscriptions/90000000-0000-0000-0000-000000000001/resourceGroups/SIM-NODES/providers/Microsoft.Compute/disks/osdisk_2","storageAccountType":"Premium_LRS"},"name":"osdisk_2","osType":"Linux"}},"timeCreated":"2026-01-05T09:30:00.1234567+00:00","vmId":"17ae7af5-bfa4-aee2-9639-5bcdf8ed31bc"},"type":"Microsoft.Compute/virtualMachines","zones":["1"]}'
  result: '{"device_paths":["/dev/disk/azure/scsi1/lun0","/dev/disk/azure/data/by-lun/0"],"lun":0,"publish_context":{"LUN":"0"},"read_only":false,"serial":null}'

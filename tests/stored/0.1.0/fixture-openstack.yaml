version: 1
cloud: openstack
source: real Keystone, Nova and Cinder from Debian 12, with a fake hypervisor
case: c06_attach_returns_with_the_disk_attached
settings:
  cross_az_attach: "false"
clients:
- 6
turns:
- client: 0
  call:
    method: check_attach
    instances:
    - 73fbf1ab-7346-4eea-aa5e-bd02589691f9
    disks:
    - 1c82a8a1-718e-413b-bf59-68954a0980df
  exchanges:
  - request:
      line: POST /v3/auth/tokens
      body: (a login)
    response:
      status: 201
      headers:
        content-type: application/json
        x-openstack-request-id: req-bad2bdfe-bc2e-4671-9116-121bde605003
        x-subject-token: SCRUBBED
      body: '{"token":{"catalog":[{"endpoints":[{"id":"35dee74ecf7d4d979053500ce9d98b42","interface":"public","region":"RegionOne","region_id":"RegionOne","url":"http://{server}/cinder/v3/90000000000000000000000000000001"}],"id":"095d8de1a37d428983017130f9c27867","name":"cinder","type":"volumev3"},{"endpoints":[{"id":"8673256de7b843ae996ae5a4cdb0e2f7","interface":"public","region":"RegionOne","region_id":"RegionOne","url":"http://{server}/~1"}],"id":"597d96e3391f424c8beafff4d4ad23f4","name":"neutron","type":"network"},{"endpoints":[{"id":"94b00012204b45bf8e5568ef55e84e6e","interface":"public","region":"RegionOne","region_id":"RegionOne","url":"http://{server}/~2"}],"id":"b1fe4165db81429c82fb477a47d5ee51","name":"glance","type":"image"},{"endpoints":[{"id":"b8887a05e3914e4e8db5534a2a32f00f","interface":"public","region":"RegionOne","region_id":"RegionOne","url":"http://{server}/~3"}],"id":"eb92b4aadead4800ada8a81fe0eb82bc","name":"placement","type":"placement"},{"endpoints":[{"id":"f3dbc4ed9d7145af9f2f6b882a2d9d8d","interface":"public","region":"RegionOne","region_id":"RegionOne","url":"http://{server}/~4/v3"}],"id":"4c3487b97fce4935b80778ed6f9d617d","name":"keystone","type":"identity"},{"endpoints":[{"id":"f8e7afafe4c2464ab4292478876754cd","interface":"public","region":"RegionOne","region_id":"RegionOne","url":"http://{server}/nova/v2.1"}],"id":"35bb10aad288498d9b6dd1173dbc5672","name":"nova","type":"compute"}],"expires_at":"2026-12-25T12:20:49.000000Z","is_domain":false,"issued_at":"2026-12-25T11:20:49.000000Z","methods":["password"],"project":{"domain":{"id":"SCRUBBED","name":"SCRUBBED"},"id":"90000000000000000000000000000001","name":"SCRUBBED"},"roles":[{"id":"a443e6e3979444bba715b9044908776a","name":"member"},{"id":"349460337973448ebb79f0b3101d9e06","name":"reader"}],"user":{"domain":{"id":"SCRUBBED","name":"SCRUBBED"},"id":"90000000000000000000000000000002","name":"SCRUBBED","password_expires_at":null}}}'
  - request:
      line: GET /nova/v2.1/servers/73fbf1ab-7346-4eea-aa5e-bd02589691f9
      headers:
        x-openstack-nova-api-version: "2.69"
    response:
      status: 200
      headers:
        content-type: application/json
        x-openstack-request-id: req-add271f6-2791-45eb-884a-dd830d8e8da6
      body: &text1 '{"server":{"OS-DCF:diskConfig":"MANUAL","OS-EXT-AZ:availability_zone":"nova","OS-EXT-STS:power_state":1,"OS-EXT-STS:task_state":null,"OS-EXT-STS:vm_state":"active","OS-SRV-USG:launched_at":"2026-12-25T11:20:36.000000","OS-SRV-USG:terminated_at":null,"accessIPv4":"","accessIPv6":"","addresses":{},"config_drive":"","created":"2026-12-25T11:20:33Z","description":null,"flavor":{"disk":1,"ephemeral":0,"extra_specs":{},"original_name":"tiny","ram":64,"swap":0,"vcpus":1},"hostId":"d0c08c8e746e5c0ffb09b62f52b272ed605e55edf3c9d109ad3affb8","id":"73fbf1ab-7346-4eea-aa5e-bd02589691f9","image":{"id":"aa70263e-4e0b-4840-82c6-c9933dbd84b2","links":[{"href":"http://127.0.0.1:20116/images/aa70263e-4e0b-4840-82c6-c9933dbd84b2","rel":"bookmark"}]},"key_name":null,"links":[{"href":"http://127.0.0.1:20116/v2.1/servers/73fbf1ab-7346-4eea-aa5e-bd02589691f9","rel":"self"},{"href":"http://127.0.0.1:20116/servers/73fbf1ab-7346-4eea-aa5e-bd02589691f9","rel":"bookmark"}],"locked":false,"metadata":{},"name":"node","os-extended-volumes:volumes_attached":[{"delete_on_termination":false,"id":"73925871-a0a4-43ea-98b7-57b83fc55415"}],"progress":0,"status":"ACTIVE","tags":[],"tenant_id":"90000000000000000000000000000001","trusted_image_certificates":null,"updated":"2026-12-25T11:20:36Z","user_id":"90000000000000000000000000000002"}}'
  - request:
      line: GET /cinder/v3/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df
      headers:
        openstack-api-version: volume 3.27
    response:
      status: 200
      headers:
        content-type: application/json
        x-openstack-request-id: req-8f94d0f7-7ead-44cd-b652-1db979d78a16
      body: &text2 '{"volume":{"attachments":[],"availability_zone":"nova","bootable":"false","consistencygroup_id":null,"created_at":"2026-12-25T11:20:48.000000","description":null,"encrypted":false,"group_id":null,"id":"1c82a8a1-718e-413b-bf59-68954a0980df","links":[{"href":"http://127.0.0.1:29456/v3/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df","rel":"self"},{"href":"http://127.0.0.1:29456/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df","rel":"bookmark"}],"metadata":{},"multiattach":false,"name":null,"os-vol-tenant-attr:tenant_id":"90000000000000000000000000000001","replication_status":null,"size":1,"snapshot_id":null,"source_volid":null,"status":"available","updated_at":"2026-12-25T11:20:49.000000","user_id":"90000000000000000000000000000002","volume_type":"__DEFAULT__"}}'
  result: '"done"'
- client: 0
  call:
    method: attach
    instances:
    - 73fbf1ab-7346-4eea-aa5e-bd02589691f9
    disks:
    - 1c82a8a1-718e-413b-bf59-68954a0980df
  exchanges:
  - request:
      line: GET /nova/v2.1/servers/73fbf1ab-7346-4eea-aa5e-bd02589691f9
      headers:
        x-openstack-nova-api-version: "2.69"
    response:
      status: 200
      headers:
        content-type: application/json
        x-openstack-request-id: req-3ba213a0-5df6-45fb-88dc-b6cf0215878e
      body: *text1
  - request:
      line: GET /cinder/v3/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df
      headers:
        openstack-api-version: volume 3.27
    response:
      status: 200
      headers:
        content-type: application/json
        x-openstack-request-id: req-04ec7a8d-13f2-4ade-badb-305d732f1530
      body: *text2
  - request:
      line: POST /nova/v2.1/servers/73fbf1ab-7346-4eea-aa5e-bd02589691f9/os-volume_attachments
      headers:
        x-openstack-nova-api-version: "2.69"
      body: '{"volumeAttachment":{"volumeId":"1c82a8a1-718e-413b-bf59-68954a0980df"}}'
    response:
      status: 200
      headers:
        content-type: application/json
        x-openstack-request-id: req-0cf0af47-ba29-452b-81ec-283e39a6921a
      body: '{"volumeAttachment":{"device":"/dev/sdc","id":"1c82a8a1-718e-413b-bf59-68954a0980df","serverId":"73fbf1ab-7346-4eea-aa5e-bd02589691f9","volumeId":"1c82a8a1-718e-413b-bf59-68954a0980df"}}'
  - request:
      line: GET /cinder/v3/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df
      headers:
        openstack-api-version: volume 3.27
    response:
      status: 200
      headers:
        content-type: application/json
        x-openstack-request-id: req-7a1a33da-f127-454b-a0f0-ff09c73f4665
      body: '{"volume":{"attachments":[],"availability_zone":"nova","bootable":"false","consistencygroup_id":null,"created_at":"2026-12-25T11:20:48.000000","description":null,"encrypted":false,"group_id":null,"id":"1c82a8a1-718e-413b-bf59-68954a0980df","links":[{"href":"http://127.0.0.1:29456/v3/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df","rel":"self"},{"href":"http://127.0.0.1:29456/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df","rel":"bookmark"}],"metadata":{},"multiattach":false,"name":null,"os-vol-tenant-attr:tenant_id":"90000000000000000000000000000001","replication_status":null,"size":1,"snapshot_id":null,"source_volid":null,"status":"reserved","updated_at":"2026-12-25T11:20:51.000000","user_id":"90000000000000000000000000000002","volume_type":"__DEFAULT__"}}'
  - request:
      line: GET /cinder/v3/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df
      headers:
        openstack-api-version: volume 3.27
    response:
      status: 200
      headers:
        content-type: application/json
        x-openstack-request-id: req-3bec2dbc-f40b-4396-9409-c2d8f1dacfff
      body: '{"volume":{"attachments":[],"availability_zone":"nova","bootable":"false","consistencygroup_id":null,"created_at":"2026-12-25T11:20:48.000000","description":null,"encrypted":false,"group_id":null,"id":"1c82a8a1-718e-413b-bf59-68954a0980df","links":[{"href":"http://127.0.0.1:29456/v3/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df","rel":"self"},{"href":"http://127.0.0.1:29456/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df","rel":"bookmark"}],"metadata":{},"multiattach":false,"name":null,"os-vol-tenant-attr:tenant_id":"90000000000000000000000000000001","replication_status":null,"size":1,"snapshot_id":null,"source_volid":null,"status":"attaching","updated_at":"2026-12-25T11:20:52.000000","user_id":"90000000000000000000000000000002","volume_type":"__DEFAULT__"}}'
  - request:
      line: GET /cinder/v3/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df
      headers:
        openstack-api-version: volume 3.27
    response:
      status: 200
      headers:
        content-type: application/json
        x-openstack-request-id: req-02ad312c-fb1c-44cf-948a-4da19482de3f
      body: '{"volume":{"attachments":[{"attached_at":"2026-12-25T11:20:52.000000","attachment_id":"c4c156fe-7b4b-494f-afae-ca7aff0785c5","device":"/dev/sdc","host_name":null,"id":"1c82a8a1-718e-413b-bf59-68954a0980df","server_id":"73fbf1ab-7346-4eea-aa5e-bd02589691f9","volume_id":"1c82a8a1-718e-413b-bf59-68954a0980df"}],"availability_zone":"nova","bootable":"false","consistencygroup_id":null,"created_at":"2026-12-25T11:20:48.000000","description":null,"encrypted":false,"group_id":null,"id":"1c82a8a1-718e-413b-bf59-68954a0980df","links":[{"href":"http://127.0.0.1:29456/v3/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df","rel":"self"},{"href":"http://127.0.0.1:29456/90000000000000000000000000000001/volumes/1c82a8a1-718e-413b-bf59-68954a0980df","rel":"bookmark"}],"metadata":{},"multiattach":false,"name":null,"os-vol-tenant-attr:tenant_id":"90000000000000000000000000000001","replication_status":null,"size":1,"snapshot_id":null,"source_volid":null,"status":"in-use","updated_at":"2026-12-25T11:20:52.000000","user_id":"90000000000000000000000000000002","volume_type":"__DEFAULT__"}}'
  - request:
      line: GET /nova/v2.1/servers/73fbf1ab-7346-4eea-aa5e-bd02589691f9
      headers:
        x-openstack-nova-api-version: "2.69"
    response:
      status: 200
      headers:
        content-type: application/json
        x-openstack-request-id: req-1eef964f-fe7c-4717-a697-331853147bde
      body: '{"server":{"OS-DCF:diskConfig":"MANUAL","OS-EXT-AZ:availability_zone":"nova","OS-EXT-STS:power_state":1,"OS-EXT-STS:task_state":null,"OS-EXT-STS:vm_state":"active","OS-SRV-USG:launched_at":"2026-12-25T11:20:36.000000","OS-SRV-USG:terminated_at":null,"accessIPv4":"","accessIPv6":"","addresses":{},"config_drive":"","created":"2026-12-25T11:20:33Z","description":null,"flavor":{"disk":1,"ephemeral":0,"extra_specs":{},"original_name":"tiny","ram":64,"swap":0,"vcpus":1},"hostId":"d0c08c8e746e5c0ffb09b62f52b272ed605e55edf3c9d109ad3affb8","id":"73fbf1ab-7346-4eea-aa5e-bd02589691f9","image":{"id":"aa70263e-4e0b-4840-82c6-c9933dbd84b2","links":[{"href":"http://127.0.0.1:20116/images/aa70263e-4e0b-4840-82c6-c9933dbd84b2","rel":"bookmark"}]},"key_name":null,"links":[{"href":"http://127.0.0.1:20116/v2.1/servers/73fbf1ab-7346-4eea-aa5e-bd02589691f9","rel":"self"},{"href":"http://127.0.0.1:20116/servers/73fbf1ab-7346-4eea-aa5e-bd02589691f9","rel":"bookmark"}],"locked":false,"metadata":{},"name":"node","os-extended-volumes:volumes_attached":[{"delete_on_termination":false,"id":"73925871-a0a4-43ea-98b7-57b83fc55415"},{"delete_on_termination":false,"id":"1c82a8a1-718e-413b-bf59-68954a0980df"}],"progress":0,"status":"ACTIVE","tags":[],"tenant_id":"90000000000000000000000000000001","trusted_image_certificates":null,"updated":"2026-12-25T11:20:36Z","user_id":"90000000000000000000000000000002"}}'
  result: '{"device_paths":["/dev/disk/by-id/virtio-1c82a8a1-718e-413b-b","/dev/disk/by-id/virtio-1c82a8a1-718e-413b-bf59-68954a0980df","/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_1c82a8a1-718e-413b-b","/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_1c82a8a1-718e-413b-bf59-68954a0980df","/dev/disk/by-id/wwn-0x1c82a8a1718e413bbf5968954a0980df"],"lun":null,"publish_context":{"DevicePath":"/dev/sdc"},"read_only":false,"serial":"1c82a8a1-718e-413b-bf59-68954a0980df"}'

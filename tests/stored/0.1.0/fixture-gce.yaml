version: 1
cloud: gce
source: diskmoor's own simulator
case: c06_attach_returns_with_the_disk_attached
clients:
- 6
turns:
- client: 0
  call:
    method: check_attach
    instances:
    - projects/scrubbed-1/zones/us-central1-a/instances/vm-2
    disks:
    - projects/scrubbed-1/zones/us-central1-a/disks/disk-1
  exchanges:
  - request:
      line: GET /compute/v1/projects/scrubbed-1/zones/us-central1-a/instances/vm-2?fields=id%2CselfLink%2Cstatus%2Cdisks%28source%2CdeviceName%2Cmode%2Cboot%2Ctype%29&prettyPrint=false
    response:
      status: 200
      headers:
        content-type: application/json; charset=UTF-8
      body: &text1 '{"disks":[{"boot":true,"deviceName":"persistent-disk-0","mode":"READ_WRITE","source":"https://www.googleapis.com/compute/v1/projects/scrubbed-1/zones/us-central1-a/disks/vm-2","type":"PERSISTENT"}],"id":"5491603285548806402","selfLink":"https://www.googleapis.com/compute/v1/projects/scrubbed-1/zones/us-central1-a/instances/vm-2","status":"RUNNING"}'
  - request:
      line: GET /compute/v1/projects/scrubbed-1/zones/us-central1-a/disks/disk-1?fields=selfLink%2Cstatus%2Ctype%2CaccessMode%2Cusers%2CreplicaZones&prettyPrint=false
    response:
      status: 200
      headers:
        content-type: application/json; charset=UTF-8
      body: &text2 '{"selfLink":"https://www.googleapis.com/compute/v1/projects/scrubbed-1/zones/us-central1-a/disks/disk-1","status":"READY","type":"https://www.googleapis.com/compute/v1/projects/scrubbed-1/zones/us-central1-a/diskTypes/pd-balanced"}'
  result: '"done"'
- client: 0
  call:
    method: attach
    instances:
    - projects/scrubbed-1/zones/us-central1-a/instances/vm-2
    disks:
    - projects/scrubbed-1/zones/us-central1-a/disks/disk-1
  exchanges:
  - request:
      line: GET /compute/v1/projects/scrubbed-1/zones/us-central1-a/instances/vm-2?fields=id%2CselfLink%2Cstatus%2Cdisks%28source%2CdeviceName%2Cmode%2Cboot%2Ctype%29&prettyPrint=false
    response:
      status: 200
      headers:
        content-type: application/json; charset=UTF-8
      body: *text1
  - request:
      line: GET /compute/v1/projects/scrubbed-1/zones/us-central1-a/disks/disk-1?fields=selfLink%2Cstatus%2Ctype%2CaccessMode%2Cusers%2CreplicaZones&prettyPrint=false
    response:
      status: 200
      headers:
        content-type: application/json; charset=UTF-8
      body: *text2
  - request:
      line: POST /compute/v1/projects/scrubbed-1/zones/us-central1-a/instances/vm-2/attachDisk?requestId=b37020b4-e88d-4491-8f4a-9d6fa4485e4b&prettyPrint=false
      body: '{"deviceName":"disk-1","mode":"READ_WRITE","source":"projects/scrubbed-1/zones/us-central1-a/disks/disk-1","type":"PERSISTENT"}'
    response:
      status: 200
      headers:
        content-type: application/json; charset=UTF-8
      body: '{"clientOperationId":"b37020b4-e88d-4491-8f4a-9d6fa4485e4b","id":"5888374022214959440","insertTime":"2026-12-25T11:12:01.176-00:00","kind":"compute#operation","name":"operation-1705339800000-0000000000001","operationType":"attachDisk","progress":0,"selfLink":"https://www.googleapis.com/compute/v1/projects/scrubbed-1/zones/us-central1-a/operations/operation-1705339800000-0000000000001","status":"PENDING","targetId":"5491603285548806402","targetLink":"https://www.googleapis.com/compute/v1/projects/scrubbed-1/zones/us-central1-a/instances/vm-2","user":"SCRUBBED","zone":"https://www.googleapis.com/compute/v1/projects/scrubbed-1/zones/us-central1-a"}'
  - request:
      line: POST /compute/v1/projects/scrubbed-1/zones/us-central1-a/operations/operation-1705339800000-0000000000001/wait?fields=name%2Cstatus%2CoperationType%2CtargetId%2Cerror%2ChttpErrorStatusCode&prettyPrint=false
    response:
      status: 200
      headers:
        content-type: application/json; charset=UTF-8
      body: '{"name":"operation-1705339800000-0000000000001","operationType":"attachDisk","status":"DONE","targetId":"5491603285548806402"}'
  result: '{"device_paths":["/dev/disk/by-id/google-disk-1","/dev/disk/by-id/scsi-0Google_PersistentDisk_disk-1"],"lun":null,"publish_context":{},"read_only":false,"serial":"disk-1"}'

version: 1
cloud: aws
source: moto, an emulator of EC2
case: c06_attach_returns_with_the_disk_attached
settings:
  region: us-east-1
clients:
- 6
turns:
- client: 0
  call:
    method: check_attach
    instances:
    - i-97fe5591d61ec8d29
    disks:
    - vol-8b91a320758728538
  exchanges:
  - request:
      line: POST /
      body: Action=DescribeInstances&Version=2016-11-15&InstanceId.1=i-97fe5591d61ec8d29&IncludeManagedResources=true
    response:
      status: 200
      headers:
        content-type: text/xml
      body: &text1 <?xml version="1.0" encoding="utf-8"?><DescribeInstancesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15"><reservationSet><item><reservationId>r-abb5b2a07c57defd5</reservationId><ownerId>900000000001</ownerId><groupSet/><instancesSet><item><architecture>x86_64</architecture><blockDeviceMapping><item><deviceName>/dev/sda1</deviceName><ebs><attachTime>2026-12-25T11:13:25.000Z</attachTime><deleteOnTermination>true</deleteOnTermination><status>attached</status><volumeId>vol-839a3a2e67b70d0ff</volumeId></ebs></item></blockDeviceMapping><clientToken>44e4ae03-3e45-49a9-e7b1-188bc5ff0d6b</clientToken><ebsOptimized>false</ebsOptimized><hypervisor>xen</hypervisor><networkInterfaceSet><item><association><ipOwnerId>900000000001</ipOwnerId><publicDnsName>ip-54-214-192-94.ec2.internal</publicDnsName><publicIp>54.214.192.94</publicIp></association><attachment><attachTime>2026-12-25T11:13:25.000Z</attachTime><attachmentId>eni-attach-7062b1f51a64cd747</attachmentId><deleteOnTermination>false</deleteOnTermination><deviceIndex>0</deviceIndex><status>attached</status><networkCardIndex>0</networkCardIndex></attachment><description>Primary network interface</description><groupSet><item><groupId>sg-78f70dcdfcc262a0b</groupId><groupName>default</groupName></item></groupSet><ipv6AddressesSet/><macAddress>02:00:00:3f:29:34</macAddress><networkInterfaceId>eni-b94d08606331ab07e</networkInterfaceId><ownerId>900000000001</ownerId><privateDnsName>ip-10-232-128-157.ec2.internal</privateDnsName><privateIpAddress>10.232.128.157</privateIpAddress><privateIpAddressesSet><item><association><ipOwnerId>900000000001</ipOwnerId><publicDnsName>ip-54-214-192-94.ec2.internal</publicDnsName><publicIp>54.214.192.94</publicIp></association><primary>true</primary><privateIpAddress>10.232.128.157</privateIpAddress></item></privateIpAddressesSet><sourceDestCheck>true</sourceDestCheck><status>in-use</status><subnetId>subnet-a72450fedc4c14275</subnetId><vpcId>vpc-95fa61f78c5f0fb16</vpcId><interfaceType>interface</interfaceType></item></networkInterfaceSet><rootDeviceName>/dev/sda1</rootDeviceName><rootDeviceType>ebs</rootDeviceType><groupSet/><sourceDestCheck>true</sourceDestCheck><sriovNetSupport>simple</sriovNetSupport><stateReason><code/><message/></stateReason><virtualizationType>hvm</virtualizationType><hibernationOptions/><metadataOptions><state>applied</state><httpTokens>optional</httpTokens><httpPutResponseHopLimit>1</httpPutResponseHopLimit><httpEndpoint>enabled</httpEndpoint><httpProtocolIpv6>disabled</httpProtocolIpv6><instanceMetadataTags>disabled</instanceMetadataTags></metadataOptions><instanceId>i-97fe5591d61ec8d29</instanceId><imageId>ami-12c6146b</imageId><instanceState><code>16</code><name>running</name></instanceState><privateDnsName>ip-10-232-128-157.ec2.internal</privateDnsName><dnsName>ec2-54-214-192-94.compute-1.amazonaws.com</dnsName><reason/><amiLaunchIndex>0</amiLaunchIndex><productCodes/><instanceType>m1.small</instanceType><launchTime>2026-12-25T11:13:24.000Z</launchTime><placement><groupName/><tenancy>default</tenancy><availabilityZone>us-east-1a</availabilityZone></placement><platform>windows</platform><monitoring><state>disabled</state></monitoring><subnetId>subnet-a72450fedc4c14275</subnetId><vpcId>vpc-95fa61f78c5f0fb16</vpcId><privateIpAddress>10.232.128.157</privateIpAddress><ipAddress>SCRUBBED</ipAddress></item></instancesSet></item></reservationSet><requestId>request-id</requestId></DescribeInstancesResponse>
  - request:
      line: POST /
      body: Action=DescribeVolumes&Version=2016-11-15&VolumeId.1=vol-8b91a320758728538&IncludeManagedResources=true
    response:
      status: 200
      headers:
        content-type: text/xml
      body: &text2 <?xml version="1.0" encoding="utf-8"?><DescribeVolumesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15"><volumeSet><item><volumeType>gp2</volumeType><volumeId>vol-8b91a320758728538</volumeId><size>1</size><availabilityZone>us-east-1a</availabilityZone><status>available</status><createTime>2026-12-25T11:13:24.000Z</createTime><attachmentSet/><encrypted>false</encrypted></item></volumeSet><requestId>request-id</requestId></DescribeVolumesResponse>
  result: '"done"'
- client: 0
  call:
    method: attach
    instances:
    - i-97fe5591d61ec8d29
    disks:
    - vol-8b91a320758728538
  exchanges:
  - request:
      line: POST /
      body: Action=DescribeInstances&Version=2016-11-15&InstanceId.1=i-97fe5591d61ec8d29&IncludeManagedResources=true
    response:
      status: 200
      headers:
        content-type: text/xml
      body: *text1
  - request:
      line: POST /
      body: Action=DescribeVolumes&Version=2016-11-15&VolumeId.1=vol-8b91a320758728538&IncludeManagedResources=true
    response:
      status: 200
      headers:
        content-type: text/xml
      body: *text2
  - request:
      line: POST /
      body: Action=AttachVolume&Version=2016-11-15&Device=%2Fdev%2Fxvdam&InstanceId=i-97fe5591d61ec8d29&VolumeId=vol-8b91a320758728538
    response:
      status: 200
      headers:
        content-type: text/xml
      body: <?xml version="1.0" encoding="utf-8"?><AttachVolumeResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15"><volumeId>vol-8b91a320758728538</volumeId><instanceId>i-97fe5591d61ec8d29</instanceId><device>/dev/xvdam</device><status>attaching</status><attachTime>2026-12-25T11:13:28.000Z</attachTime><requestId>request-id</requestId></AttachVolumeResponse>
  - request:
      line: POST /
      body: Action=DescribeVolumes&Version=2016-11-15&VolumeId.1=vol-8b91a320758728538&IncludeManagedResources=true
    response:
      status: 200
      headers:
        content-type: text/xml
      body: <?xml version="1.0" encoding="utf-8"?><DescribeVolumesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15"><volumeSet><item><volumeType>gp2</volumeType><volumeId>vol-8b91a320758728538</volumeId><size>1</size><availabilityZone>us-east-1a</availabilityZone><status>in-use</status><createTime>2026-12-25T11:13:24.000Z</createTime><attachmentSet><item><volumeId>vol-8b91a320758728538</volumeId><instanceId>i-97fe5591d61ec8d29</instanceId><device>/dev/xvdam</device><status>attached</status><attachTime>2026-12-25T11:13:28.000Z</attachTime></item></attachmentSet><encrypted>false</encrypted></item></volumeSet><requestId>request-id</requestId></DescribeVolumesResponse>
  result: '{"device_paths":["/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol8b91a320758728538","/dev/xvdam"],"lun":null,"publish_context":{"devicePath":"/dev/xvdam"},"read_only":false,"serial":"vol8b91a320758728538"}'

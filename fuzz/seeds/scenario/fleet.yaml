version: 1
seed: 7
instances:
  - { count: 50, power: host_lost, zone: 1, disks: 1, attach_limit: 2, attributes: { size: 007 } }
disks:
  - { count: 2, shared: true }
operations: { attach: 1s..10s, detach: 1.5s }
quotas: true
page_size: 3
faults:
  - { kind: throttle, on: [write], probability: 0.1, retry_after: 1m 2s, times: 3 }
  - { kind: stale_reads, lag: 500ms }

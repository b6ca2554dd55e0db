version: 1
instances:
  - { count: 5000, disks: 10 }
  - { power: stopped, disks: 1 }
disks:
  - { count: 2, shared: true }
operations: { attach: 1s..10s, detach: 2s }
quotas: true
faults:
  - { kind: throttle, on: [write], probability: 0.1, retry_after: 2s }
  - { kind: lose_reply, on: [write], times: 1 }

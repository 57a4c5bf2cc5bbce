# Two zones of unlike machines, with servers already running and a few hosts in trouble.
format: 1

flavors:
  small: {VCPU: 1, MEMORY_MB: 2048, DISK_GB: 20}
  large: {VCPU: 8, MEMORY_MB: 32768, DISK_GB: 160}
  vector:
    resources: {VCPU: 16, MEMORY_MB: 65536, DISK_GB: 100}
    extra_specs:
      trait:HW_CPU_X86_AVX512F: required

aggregates:
  - name: fast-disks
    metadata:
      ssd: true

templates:
  general: &general
    inventories: {VCPU: 32, MEMORY_MB: 131072, DISK_GB: 1000}
    traits: [HW_CPU_X86_AVX, HW_CPU_X86_AVX2]

hosts:
  - <<: *general
    name: east-{n:02}
    count: 6
    zone: east
    instances:
      - flavor: small
        count: 3

  - <<: *general
    name: west-{n:02}
    count: 4
    zone: west

  - name: vector-1
    zone: west
    aggregates: [fast-disks]
    inventories:
      VCPU:
        total: 128
        reserved: 4
        allocation_ratio: 1.5
      MEMORY_MB: 524288
      DISK_GB: 4000
    traits: [HW_CPU_X86_AVX, HW_CPU_X86_AVX2, HW_CPU_X86_AVX512F, STORAGE_DISK_SSD]
    instances:
      - name: training
        flavor: vector

  - <<: *general
    name: in-repair
    zone: east
    disabled: true

  - <<: *general
    name: unplugged
    zone: east
    down: true

  - <<: *general
    name: flaky
    zone: west
    faults:
      fail_builds: true

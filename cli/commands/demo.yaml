# The cloud of `kilonova demo`.
templates:
  general: &general
    inventories: {VCPU: 32, MEMORY_MB: 131072, DISK_GB: 1000}
    traits: [HW_CPU_X86_AVX2]

aggregates:
  - name: on-ceph
pools:
  - {name: ceph, inventories: {DISK_GB: 10000}, aggregates: [on-ceph]}

hosts:
  - {<<: *general, name: "east-{n}", count: 3, zone: east}
  - {<<: *general, name: "west-{n}", count: 2, zone: west}
  - {<<: *general, name: in-repair, zone: east, disabled: true}
  - {<<: *general, name: unplugged, zone: east, down: true}

  - name: vector
    zone: east
    inventories: {VCPU: 32, MEMORY_MB: 98304, DISK_GB: 500}
    traits: [HW_CPU_X86_AVX2, HW_CPU_X86_AVX512F]

  # It has no disk of its own, and its GPUs are child providers.
  - name: graphics
    aggregates: [on-ceph]
    inventories: {VCPU: 16, MEMORY_MB: 65536}
    children:
      - {name: "gpu{n}", count: 2, inventories: {VGPU: 4}}

  # The emptiest host in its zone, so it is chosen first. Then its build fails.
  - name: flaky
    zone: west
    inventories: {VCPU: 64, MEMORY_MB: 262144, DISK_GB: 2000}
    faults: {fail_builds: true}

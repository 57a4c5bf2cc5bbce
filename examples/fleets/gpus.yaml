# Hosts as trees: two NUMA nodes, each with its CPUs, its memory, two GPUs and a NIC.
flavors:
  render: {VCPU: 4, MEMORY_MB: 16384, DISK_GB: 40, VGPU: 1}
  two-gpus:
    resources: {VCPU: 8, MEMORY_MB: 32768, DISK_GB: 40}
    extra_specs:
      resources1:VGPU: 1
      resources2:VGPU: 1
      group_policy: isolate

hosts:
  - name: gpu-{n}
    count: 3
    inventories: {DISK_GB: 2000}
    cpu_info: {arch: x86_64, model: Icelake-Server, vendor: Intel, features: [avx2, avx512f]}
    children:
      - name: numa{n}
        count: 2
        inventories: {VCPU: 32, MEMORY_MB: 131072}
        traits: [HW_NUMA_ROOT]
        children:
          - {name: "gpu{n}", count: 2, inventories: {VGPU: 4}, traits: [CUSTOM_A100]}
          - name: nic
            inventories: {SRIOV_NET_VF: 8, NET_BW_EGR_KILOBIT_PER_SEC: 25000000}
            traits: [CUSTOM_PHYSNET_A]
    instances:
      - flavor: render
      - resources: {VCPU: 8, MEMORY_MB: 32768, VGPU: 2}
        allocations:
          numa1: {VCPU: 8, MEMORY_MB: 32768}
          numa1_gpu0: {VGPU: 1}
          numa1_gpu1: {VGPU: 1}

  - name: passthrough
    inventories: {VCPU: 32, MEMORY_MB: 131072, DISK_GB: 1000}
    pci_pools:
      - {vendor_id: 10de, product_id: 20b5, count: 2}

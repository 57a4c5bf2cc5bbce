# Hosts for network functions: pinned CPUs, huge pages, and devices that sit in NUMA cells.
pci_aliases:
  - {name: fast-nic, vendor_id: 8086, product_id: 1889, device_type: type-VF, numa_policy: required}
  - {name: a10, vendor_id: 10de, product_id: 2236, numa_policy: preferred}

flavors:
  web: {VCPU: 2, MEMORY_MB: 4096, DISK_GB: 20}
  router:  # on one cell, beside its network card
    resources: {VCPU: 8, MEMORY_MB: 16384, DISK_GB: 20}
    extra_specs:
      hw:cpu_policy: dedicated
      hw:mem_page_size: 1GB
      pci_passthrough:alias: fast-nic:2
  packet-core:  # across both cells
    resources: {VCPU: 16, MEMORY_MB: 32768, DISK_GB: 40}
    extra_specs:
      hw:cpu_policy: dedicated
      hw:cpu_thread_policy: require
      hw:emulator_threads_policy: isolate
      hw:mem_page_size: large
      hw:numa_nodes: 2
  inference:
    resources: {VCPU: 4, MEMORY_MB: 16384, DISK_GB: 40}
    extra_specs:
      hw:cpu_policy: dedicated
      pci_passthrough:alias: a10:1

hosts:
  # The inventories of VCPU, PCPU and MEMORY_MB follow from the cells.
  - name: edge-{n}
    count: 4
    inventories: {DISK_GB: 1000}
    numa_cells:
      - {count: 2, VCPU: 4, PCPU: 28, threads: 2, MEMORY_MB: 98304, pages: {1GB: 64}}
    pci_pools:
      - vendor_id: 8086
        product_id: 1889
        dev_type: type-VF
        count: 16
        numa_node: 0
        tags: {physical_network: fronthaul}
    instances:
      - {flavor: router}
      - {flavor: web, sriov_ports: [fronthaul]}

  # Here a number splits the inventories evenly.
  - name: gpu-{n}
    count: 2
    inventories: {PCPU: 16, MEMORY_MB: 131072, DISK_GB: 1000}
    numa_cells: 2
    pci_pools:
      - {vendor_id: 10de, product_id: 2236, count: 2, numa_node: 0}
      - {vendor_id: 10de, product_id: 2236, count: 2, numa_node: 1}
    instances:
      - {flavor: inference}

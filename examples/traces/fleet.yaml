# Hosts for mixed.csv, with no overcommit.
hosts:
  - name: node-{n}
    count: 17
    inventories:
      VCPU: {total: 16, allocation_ratio: 1}
      MEMORY_MB: {total: 65536, reserved: 0, allocation_ratio: 1}

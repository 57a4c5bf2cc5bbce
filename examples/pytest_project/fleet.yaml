hosts:
  - name: east-{n}
    count: 2
    zone: east
    inventories: {VCPU: 8, MEMORY_MB: 16384, DISK_GB: 100}

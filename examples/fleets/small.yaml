# Four identical hosts: about the least that a fleet file can say.
hosts:
  - name: node-{n}
    count: 4
    inventories: {VCPU: 16, MEMORY_MB: 65536, DISK_GB: 500}

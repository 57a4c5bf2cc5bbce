# Diskless hosts on one pool, whose 10,000 GB are counted once.
flavors:
  small: {VCPU: 1, MEMORY_MB: 2048, DISK_GB: 20}

aggregates:
  - name: on-ceph

pools:
  - name: ceph
    inventories: {DISK_GB: 10000}
    traits: [STORAGE_DISK_SSD]
    aggregates: [on-ceph]

hosts:
  - name: diskless-{n}
    count: 4
    aggregates: [on-ceph]
    inventories: {VCPU: 32, MEMORY_MB: 131072}
    instances:
      - {flavor: small, count: 2}

"""Writes the example trace: python examples/traces/generate.py > examples/traces/mixed.csv"""

import random

# VCPU, MEMORY_MB, and how often a size is asked for.
SIZES = [(1, 2048, 8), (2, 4096, 6), (4, 4096, 4), (2, 16384, 3), (8, 32768, 1), (12, 49152, 0.5)]
SERVERS = 300

chance = random.Random(7)
events = []
for number in range(SERVERS):
    [(vcpus, memory_mb, _)] = chance.choices(SIZES, [size[2] for size in SIZES])
    created = 60 * number
    deleted = created + 60 + int(chance.expovariate(1 / 5400))
    events.append((created, "create", f"vm-{number}", vcpus, memory_mb))
    if deleted < 60 * SERVERS:
        events.append((deleted, "delete", f"vm-{number}", vcpus, memory_mb))

print("time,event,server,VCPU,MEMORY_MB")
for event in sorted(events):
    print(*event, sep=",")

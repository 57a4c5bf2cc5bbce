import random
from collections import Counter

from kilonova.providers.index.columns import DictionaryColumn
from kilonova.providers.index.host_counts import HostCounts


def test_copies_count_as_separate_counters_would_while_the_fleet_changes():
    rng, hosts = random.Random(1), [f"h{n}" for n in range(400)]
    fleets = [([""] * 50, DictionaryColumn("", 50)) for _ in range(2)]
    pairs = [(HostCounts({"h0": 2, "h1": 0}), Counter(h0=2))]
    for _ in range(300):
        counts, plain = rng.choice(pairs)
        if rng.random() < 0.3:
            counts, plain = counts.copy(), plain.copy()
            pairs = [*pairs[-3:], (counts, plain)]
        edited, amount = rng.sample(hosts, rng.choice([1, 40])), rng.choice([-1, 1, 2])
        counts.add(edited, amount)
        plain += dict.fromkeys(edited, amount)  # which drops what is not above 0

        names, owners = fleets[rng.random() < 0.1]
        if rng.random() < 0.3:
            row = rng.randrange(50)
            names[row] = owners[row] = rng.choice(hosts)
        assert (dict(counts), len(counts)) == (plain, len(plain))
        assert counts.absent(frozenset(hosts[:99])) == set(hosts[:99]) - set(plain)
        assert counts.column(owners, slice(50)).tolist() == [plain[name] for name in names]

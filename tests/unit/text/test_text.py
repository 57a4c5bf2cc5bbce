from kilonova.text import did_you_mean, nearest, printable, quoted


def test_only_what_a_terminal_would_act_on_is_escaped():
    assert printable("zürich\x1b[2J\n\u202e") == r"zürich\x1b[2J\n\u202e"


def test_long_text_is_cut_inside_its_quotes():
    assert quoted("a" * 80) == f'"{"a" * 80}"'
    assert quoted("a" * 81) == f'"{"a" * 80}..."'


def test_nearest_name_is_found_in_any_letter_case():
    assert did_you_mean("haswel", ["Broadwell", "Haswell"]) == " Did you mean Haswell?"


def test_name_that_is_not_near_is_offered_only_without_a_cutoff():
    assert did_you_mean("gpu", ["storage"]) == ""
    assert nearest("gpu", ["storage"], cutoff=0) == "storage"
    assert nearest("gpu", [], cutoff=0) is None


def test_nearest_name_is_found_among_thousands_that_start_alike():
    hosts = [f"production-eu-west-compute-node-{number:05}" for number in range(5000)]
    assert nearest("production-eu-west-compute-node_04321", hosts) == hosts[4321]

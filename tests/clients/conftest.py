from importlib.util import find_spec

from tests.clients.nova_databases import nova

__all__ = ["nova"]

# Ansible needs an older openstacksdk than the other clients, so CI does not install it.
collect_ignore = [] if find_spec("ansible") else ["test_ansible.py"]

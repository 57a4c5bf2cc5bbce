"""Tasks that import Nova, and so run only in the stock venv."""

import os

from nova import monkey_patch

# Nova requires this choice before any more of it is imported. nova-scheduler makes the same one.
os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"] = "true"
monkey_patch.patch(backend="threading")

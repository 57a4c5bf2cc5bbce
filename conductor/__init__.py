"""The conductor: it runs builds, moves, tasks and deletes, and uses the store for the agents.

For a build or a move it makes a versioned RequestSpec (``request_specs``), calls the scheduler's
``select_destinations`` over AMQP (``destinations``), and sends each step to a compute agent
(``runner``). For a scheduler that takes only the legacy dicts, ``rpc.scheduler`` translates the
call with ``objects.legacy``.

Start with ``build_servers`` in ``endpoints/servers.py``. The state machines are in ``operations``,
and ``service`` assembles the whole.
"""

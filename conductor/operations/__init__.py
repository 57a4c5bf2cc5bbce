"""The state machines of a build, a move, a task such as a stop, and a delete.

An operation is a row that holds a server's next step. The classes here with ``declare`` and
``apply`` are the changes and lookups that ``Store.write`` and ``Store.read`` take. They work on a
UnitOfWork in memory and do no I/O. A change returns the steps that are now due, and the runner
sends those once the change is committed.

Start with ``steps``, which explains leases and epochs, and then read ``build``. ``leases`` passes
results and expiries to the right state machine. A new step of a move goes in ``move_steps``.
"""

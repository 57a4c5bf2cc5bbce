"""Plans of moves, made in a sandbox.

Start with ``planner``, which moves one server at a time and can take moves back. ``residents``
reads the servers of a node, ``eligibility`` says which moves each may make,
``pinnings`` where its guest is pinned, and ``shared_resources`` what a move leaves where it is.

Each goal only chooses which server to move next, and which hosts to prefer: ``drain``, ``waves``,
``survival``, and the three of ``rebalance``, which are ``consolidate``, ``spread`` and
``make_room`` with its ``departures``. They measure hosts with ``loads`` and ``slots``.
"""

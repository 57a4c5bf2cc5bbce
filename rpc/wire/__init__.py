"""The format of messages on the bus, which is oslo.messaging's.

Start with ``envelope.py``, which encodes and decodes a message. ``failures.py`` does the same for
the exception in a reply.
"""

"""The transport on RabbitMQ.

Start with ``transport.py``. ``brokers.py`` connects, ``connection.py`` declares the queues that
``topology.py`` describes, and ``consumer.py`` reads them. Messages travel by one of two
implementations of ``message_path.py``: ``plain_path.py`` calls aio-pika, and ``frame_path.py``, the
default, handles their frames at the socket to save CPU. ``tap.py`` copies a topic's messages
for a shadow.
"""

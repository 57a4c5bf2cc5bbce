"""What a consumer asks of providers.

Start with ``model``, which defines the request. ``from_spec`` derives one from a RequestSpec, and
``features`` adds the traits and resources that the guest's virtual hardware needs.
"""

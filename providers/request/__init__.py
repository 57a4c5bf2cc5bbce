"""What a consumer asks of providers.

``model`` defines the request, and ``from_spec`` derives one from a RequestSpec. ``features`` adds
the traits and resources that the guest's virtual hardware needs.
"""

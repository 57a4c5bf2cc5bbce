"""Importing this does what every run of ``openstack`` starts with."""

import contextlib
from importlib.metadata import distributions

import openstackclient.shell  # noqa: F401
from openstackclient.compute.v2.server import ListServer

for point in (point for package in distributions() for point in package.entry_points):
    if point.group.startswith(("openstack.", "keystoneauth1.")):
        with contextlib.suppress(ImportError):
            point.load()
ListServer(None, None).get_parser("openstack")  # reads the metadata of every installed package

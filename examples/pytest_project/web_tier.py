"""The code under test. It knows nothing of kilonova."""

import openstack


def deploy(count):
    """Build web servers, each on another host, in the cloud that OS_CLOUD names."""
    with openstack.connect() as cloud:
        group = cloud.compute.create_server_group(name="web", policy="anti-affinity")
        return [
            cloud.create_server(
                f"web-{number}", image="cirros", flavor="m1.small", group=group.id, wait=True
            )
            for number in range(count)
        ]

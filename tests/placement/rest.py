"""Emptying a server and filling it again, through its own API."""

import httpx

# The last microversion that needs no consumer type.
VERSION = "1.37"


class Placement:
    def __init__(self, url, token):
        self.url, self.token = url, token
        self._client = httpx.Client(headers={"X-Auth-Token": token}, timeout=30, trust_env=False)

    def close(self):
        self._client.close()

    def call(self, method, path, body=None, version=VERSION):
        headers = {"OpenStack-API-Version": f"placement {version}"}
        reply = self._client.request(method, self.url + path, json=body, headers=headers)
        assert reply.is_success, f"{method} {path} answered {reply.status_code}: {reply.text}"
        return reply.json() if reply.content else None

    def providers(self):
        return self.call("GET", "/resource_providers")["resource_providers"]

    def erase(self):
        parents = {one["uuid"]: one["parent_provider_uuid"] for one in self.providers()}
        for uuid in parents:
            for consumer in self.call("GET", f"/resource_providers/{uuid}/allocations")[
                "allocations"
            ]:
                self.call("DELETE", f"/allocations/{consumer}")
        while leaves := parents.keys() - parents.values():
            for uuid in leaves:
                self.call("DELETE", f"/resource_providers/{uuid}")
                del parents[uuid]
        for trait in self.call("GET", "/traits?name=startswith:CUSTOM_")["traits"]:
            self.call("DELETE", f"/traits/{trait}")
        for one in self.call("GET", "/resource_classes")["resource_classes"]:
            if one["name"].startswith("CUSTOM_"):
                self.call("DELETE", f"/resource_classes/{one['name']}")

    def replay(self, snapshot):
        """Build what a fixture built, down to the providers' generations, which tests quote."""
        for name in snapshot.custom_classes:
            self.call("PUT", f"/resource_classes/{name}")
        for name in snapshot.custom_traits:
            self.call("PUT", f"/traits/{name}")
        for provider in snapshot.providers:
            claims = sum(provider.uuid in one.allocations for one in snapshot.consumers)
            self._create(provider, provider.generation - claims)
        for consumer in snapshot.consumers:
            body = {
                "allocations": {uuid: {"resources": r} for uuid, r in consumer.allocations.items()},
                "project_id": consumer.project,
                "user_id": consumer.user,
                "consumer_generation": None,
            }
            self.call("PUT", f"/allocations/{consumer.uuid}", body)
        generations = {one["uuid"]: one["generation"] for one in self.providers()}
        assert generations == {one.uuid: one.generation for one in snapshot.providers}

    def _create(self, provider, generation):
        path = f"/resource_providers/{provider.uuid}"
        body = {"uuid": provider.uuid, "name": provider.name}
        self.call("POST", "/resource_providers", body | {"parent_provider_uuid": provider.parent})
        if provider.aggregates:
            # Like the fixtures, microversions before 1.19 set these without a new generation.
            self.call("PUT", f"{path}/aggregates", provider.aggregates, version="1.18")
        # A fixture spends a generation on each resource class, so inventory is written again.
        writes = [("traits", provider.traits)] if provider.traits else []
        writes += [("inventories", provider.inventories)] * (generation - len(writes))
        for number, (part, value) in enumerate(writes):
            self.call(
                "PUT", f"{path}/{part}", {"resource_provider_generation": number, part: value}
            )

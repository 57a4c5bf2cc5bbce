"""A few hosts in a UnitOfWork, on which a test plays the scheduler and the agents by hand."""

import uuid

from kilonova.conductor.operations.actions import Requester
from kilonova.conductor.operations.build import AssignBuild, OpenBuild
from kilonova.conductor.operations.delete import OpenDelete
from kilonova.conductor.operations.leases import RecordResult, TakeOver
from kilonova.conductor.operations.move import AssignMove, DecideResize, OpenMove
from kilonova.conductor.operations.steps import OperationLimits
from kilonova.conductor.request_specs import stored_spec
from kilonova.objects import Flavor, RequestSpec, SerializedSpec
from kilonova.objects.messages.servers import Attempt, MoveKind, Status
from kilonova.objects.primitives import flavor_of
from kilonova.providers import Inventory, Provider
from kilonova.providers.host import Host, Hypervisor
from kilonova.providers.request.model import Candidate
from kilonova.store.engine.unit_of_work import UnitOfWork
from kilonova.store.records import Server

SERVER = "6784b47d-268b-4e3a-a854-284617f78967"
LIMITS = OperationLimits(lease_time=10, timeout=100, max_attempts=2, confirm_time=1000)
HOST_VCPUS = 8


def spec_json(vcpus, extra_specs=None, **options):
    flavor = Flavor(name="f", vcpus=vcpus, memory_mb=512, extra_specs=extra_specs or {})
    spec = RequestSpec.for_build(
        instance_uuid=SERVER, flavor=flavor, project_id="p", user_id="u", **options
    )
    return SerializedSpec.of(spec).to_json()


def sent(due_steps):
    """Return each step with the host that it is for."""
    return [(due.operation.step, due.host) for due in due_steps]


class Cloud:
    """One server of 2 VCPU, and the hosts a, b and c. A host's UUID is its name."""

    def __init__(self):
        self.unit = UnitOfWork(now=0.0)
        self.down = set()
        for name in "abc":
            node, inventories = f"node-{name}", {"VCPU": Inventory(HOST_VCPUS)}
            self.unit.hosts.put(Host(name, name, hypervisor=Hypervisor(moves=frozenset(MoveKind))))
            self.unit.providers.put(
                Provider(node, node, node, host_uuid=name, inventories=inventories)
            )

    @property
    def server(self):
        return self.unit.servers[SERVER]

    @property
    def operation(self):
        return self.unit.operations.get(SERVER)

    @property
    def migration(self):
        (migration,) = self.unit.migrations
        return migration

    @property
    def state(self):
        """The server's status, its host, and the VCPUs of its stored flavor."""
        return (
            self.server.status,
            self.server.host_uuid,
            stored_spec(self.server).view().flavor.vcpus,
        )

    @property
    def claimed(self):
        """The VCPUs in use on each host that has any in use."""
        return self.by_host(lambda usage: usage.used.get("VCPU"))

    def by_host(self, figure):
        figures = {name: figure(self.unit.usage(f"node-{name}")) for name in "abc"}
        return {name: value for name, value in figures.items() if value}

    def apply(self, change):
        with self.unit.all_or_nothing():
            return change.apply(self.unit)

    def build(self):
        server = Server(SERVER, "web", "p", "u", Status.BUILD, spec_json(2), 0.0, 0.0)
        return self.apply(OpenBuild(LIMITS, _new_uuid(), [server]))

    def boot(self, host):
        self.succeed(self.assign(self.build(), host))

    def delete(self):
        return self.apply(OpenDelete(LIMITS, _new_uuid(), SERVER, self.down))

    def move(self, kind, host=None, request=None):
        """Open a move. A resize is to 4 VCPU."""
        flavor = flavor_of(spec_json(4)) if kind is MoveKind.RESIZE else None
        request = request or _new_uuid()
        return self.apply(
            OpenMove(LIMITS, request, SERVER, kind, Requester(), self.down, 2, host, flavor)
        )

    def decide(self, keep, request=None):
        request = request or _new_uuid()
        return self.apply(DecideResize(LIMITS, request, SERVER, keep, Requester(), self.down))

    def assign(self, due_steps, *hosts):
        """Answer a schedule step with these hosts, or else with the operation's alternates."""
        (due,) = due_steps
        wanted = {"VCPU": 4 if due.migration and due.migration.kind is MoveKind.RESIZE else 2}
        offered = [Candidate(f"node-{name}", {f"node-{name}": wanted}, {}) for name in hosts]
        candidates = offered or due.operation.alternates
        if due.migration:
            return self.apply(AssignMove(LIMITS, due.operation, candidates, None, wanted))
        return self.apply(AssignBuild(LIMITS, [(due.operation, candidates)], None))

    def report(self, due_steps, failure=None, host=None):
        """Report a step's result. Return the next steps, and whether the server is on the host."""
        (due,) = due_steps
        attempt = Attempt(SERVER, due.operation.uuid, due.operation.epoch)
        return self.apply(RecordResult(LIMITS, host or due.host, attempt, failure, self.down))

    def succeed(self, due_steps):
        return self.report(due_steps)[0]

    def fail(self, due_steps):
        return self.report(due_steps, "It broke.")[0]

    def run(self, due_steps):
        """Let every step succeed until none is due, and return them all with their hosts."""
        done = []
        while due_steps:
            done += sent(due_steps)
            due_steps = self.succeed(due_steps)
        return done

    def sweep_after(self, seconds):
        """Let time pass, and have a conductor take over the operation if its lease has expired."""
        self.unit.now += seconds
        return self.apply(TakeOver(LIMITS, self.operation.uuid, self.down))


def _new_uuid():
    return str(uuid.uuid4())

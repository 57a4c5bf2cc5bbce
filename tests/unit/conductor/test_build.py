"""The state machine of a build, and the leases and epochs that all operations share."""

from dataclasses import replace

from kilonova.conductor.operations.leases import Refuse, Renew
from kilonova.store.allocations import ledger
from kilonova.store.records import Consumer

from .cloud import HOST_VCPUS, LIMITS, sent


def fill(cloud, host):
    allocations = {f"node-{host}": {"VCPU": HOST_VCPUS}}
    ledger.allocate(cloud.unit, Consumer("other", "p", "u", allocations=allocations))


def test_build_is_scheduled_then_spawned(cloud):
    schedule = cloud.build()
    spawn = cloud.assign(schedule, "a", "b")
    assert sent(schedule + spawn) == [("schedule", ""), ("spawn", "a")]
    assert [due.operation.epoch for due in schedule + spawn] == [1, 2]
    assert spawn[0].allocations == {"node-a": {"VCPU": 2}}

    assert cloud.report(spawn) == ([], True)
    assert (cloud.state, cloud.claimed, cloud.operation) == (("ACTIVE", "a", 2), {"a": 2}, None)


def test_repeated_request_starts_nothing(cloud):
    cloud.build()
    operation = cloud.operation
    assert cloud.build() == []
    assert cloud.operation == operation


def test_full_host_is_skipped_for_the_next_candidate(cloud):
    fill(cloud, "a")
    assert sent(cloud.assign(cloud.build(), "a", "b", "c")) == [("spawn", "b")]
    assert [each.root_uuid for each in cloud.operation.alternates] == ["node-c"]
    assert cloud.claimed == {"a": HOST_VCPUS, "b": 2}


def test_disabled_host_is_skipped_for_the_next_candidate(cloud):
    cloud.unit.hosts.put(replace(cloud.unit.hosts["a"], disabled=True))
    assert sent(cloud.assign(cloud.build(), "a", "b")) == [("spawn", "b")]


def test_losing_every_candidate_schedules_again_and_is_no_failure(cloud):
    fill(cloud, "a")
    assert sent(cloud.assign(cloud.build(), "a")) == [("schedule", "")]
    assert (cloud.operation.failures, cloud.operation.alternates) == ((), ())


def test_failed_spawn_frees_its_host_and_goes_to_an_alternate(cloud):
    retry, is_on_host = cloud.report(cloud.assign(cloud.build(), "a", "b"), "No disk.")
    assert (sent(retry), is_on_host, cloud.claimed) == ([("schedule", "")], False, {})

    assert cloud.run(cloud.assign(retry)) == [("spawn", "b")]
    assert (cloud.state, cloud.claimed) == (("ACTIVE", "b", 2), {"b": 2})
    assert cloud.by_host(lambda usage: usage.failed_builds) == {"a": 1}


def test_build_fails_after_max_attempts_and_names_each_host(cloud):
    retry = cloud.fail(cloud.assign(cloud.build(), "a", "b", "c"))
    assert cloud.fail(cloud.assign(retry)) == []
    assert (cloud.state, cloud.claimed, cloud.operation) == (("ERROR", None, 2), {}, None)
    assert cloud.server.fault.endswith("(2). Tried node-a: It broke. Tried node-b: It broke.")


def test_refusal_ends_the_build_and_its_action(cloud):
    (schedule,) = cloud.build()
    assert cloud.apply(Refuse(LIMITS, [schedule.operation], "No room.")) == []
    (action,) = cloud.unit.actions
    assert (cloud.server.status, cloud.server.fault) == ("ERROR", "No room.")
    assert (action.open_for, action.failure) == (None, "No room.")


def test_host_counts_a_build_in_io_ops_only_while_it_spawns(cloud):
    spawn = cloud.assign(cloud.build(), "a")
    assert cloud.by_host(lambda usage: usage.io_ops) == {"a": 1}
    cloud.succeed(spawn)
    assert cloud.by_host(lambda usage: usage.io_ops) == {}


def test_step_is_repeated_with_a_new_epoch_only_when_its_lease_expires(cloud):
    (spawn,) = cloud.assign(cloud.build(), "a")
    assert cloud.sweep_after(LIMITS.lease_time - 1) == []
    (again,) = cloud.sweep_after(1)
    assert sent([again]) == [("spawn", "a")]
    assert again.operation.epoch == spawn.operation.epoch + 1
    assert cloud.sweep_after(0) == []


def test_renewed_lease_is_not_taken_over(cloud):
    (schedule,) = cloud.build()
    cloud.unit.now += LIMITS.lease_time - 1
    cloud.apply(Renew(LIMITS, [schedule.operation]))
    assert cloud.sweep_after(LIMITS.lease_time - 1) == []


def test_conductor_that_was_taken_over_can_change_nothing(cloud):
    stale = cloud.build()
    (current,) = cloud.sweep_after(LIMITS.lease_time)
    assert cloud.assign(stale, "a") == []
    assert cloud.apply(Refuse(LIMITS, [stale[0].operation], "No room.")) == []
    assert cloud.apply(Renew(LIMITS, [stale[0].operation])) == []
    assert (cloud.operation, cloud.claimed) == (current.operation, {})


def test_result_from_before_a_takeover_counts_for_the_same_step(cloud):
    spawn = cloud.assign(cloud.build(), "a")
    cloud.sweep_after(LIMITS.lease_time)
    assert cloud.report(spawn) == ([], True)
    assert cloud.state == ("ACTIVE", "a", 2)


def test_result_of_an_earlier_step_on_the_same_host_is_ignored(cloud):
    first = cloud.assign(cloud.build(), "a")
    (second,) = cloud.assign(cloud.fail(first), "a")
    assert cloud.fail(first) == []
    assert cloud.operation == second.operation


def test_result_from_another_host_is_ignored(cloud):
    spawn = cloud.assign(cloud.build(), "a")
    assert cloud.report(spawn, host="b") == ([], False)
    assert cloud.server.status == "BUILD"


def test_build_leaves_a_dead_host_whose_late_success_is_disowned(cloud):
    late = cloud.assign(cloud.build(), "a", "b")
    cloud.down.add("a")
    assert sent(cloud.assign(cloud.sweep_after(LIMITS.lease_time))) == [("spawn", "b")]
    assert cloud.report(late) == ([], False)
    assert (cloud.state, cloud.claimed) == (("BUILD", "b", 2), {"b": 2})


def test_build_times_out_at_its_deadline_and_frees_its_claim(cloud):
    cloud.assign(cloud.build(), "a")
    assert cloud.sweep_after(LIMITS.timeout) == []
    assert (cloud.state, cloud.claimed) == (("ERROR", None, 2), {})
    assert cloud.server.fault == "The build timed out while it waited for its host."

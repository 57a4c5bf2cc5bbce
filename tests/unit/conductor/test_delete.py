"""The state machine of a delete."""

import pytest
from kilonova.objects.errors import NotFound
from kilonova.objects.messages.servers import MoveKind

from .cloud import LIMITS, sent

GONE = (("DELETED", None, 2), {}, None)


def outcome(cloud):
    return cloud.state, cloud.claimed, cloud.operation


def test_claim_is_kept_until_the_guest_is_destroyed(booted):
    destroy = booted.delete()
    assert (sent(destroy), booted.claimed) == ([("destroy", "a")], {"a": 2})
    assert booted.report(destroy) == ([], False)
    assert outcome(booted) == GONE


def test_repeated_delete_starts_nothing(booted):
    destroy = booted.delete()
    assert booted.delete() == []
    booted.succeed(destroy)
    assert booted.delete() == []
    assert outcome(booted) == GONE


def test_unknown_server_is_not_found(cloud):
    with pytest.raises(NotFound):
        cloud.delete()


def test_dead_host_is_not_waited_for(booted):
    booted.down.add("a")
    assert booted.delete() == []
    assert outcome(booted) == GONE


def test_host_that_never_answers_is_given_up_at_the_deadline(booted):
    booted.delete()
    assert booted.sweep_after(LIMITS.timeout) == []
    assert outcome(booted) == GONE


def test_failed_destroy_is_repeated_and_then_is_an_error_that_keeps_the_claim(booted):
    assert booted.fail(booted.delete()) == []
    assert sent(booted.sweep_after(LIMITS.lease_time)) == [("destroy", "a")]
    assert booted.sweep_after(LIMITS.timeout) == []
    assert outcome(booted) == (("ERROR", "a", 2), {"a": 2}, None)
    booted.succeed(booted.delete())
    assert outcome(booted) == GONE


def test_late_reply_of_the_scheduler_claims_nothing_for_a_deleted_server(cloud):
    schedule = cloud.build()
    assert cloud.delete() == []
    assert cloud.assign(schedule, "a") == []
    assert outcome(cloud) == GONE


def test_late_spawn_does_not_revive_a_server_that_is_being_deleted(cloud):
    spawn = cloud.assign(cloud.build(), "a")
    destroy = cloud.delete()
    assert cloud.report(spawn) == ([], False)
    assert cloud.run(destroy) == [("destroy", "a")]
    assert outcome(cloud) == GONE
    assert {action.name: action.failure for action in cloud.unit.actions} == {
        "create": "It was cut short by the action delete.",
        "delete": None,
    }


@pytest.mark.parametrize(
    ("steps_done", "expected"),
    [(0, [("discard", "b"), ("destroy", "a")]), (2, [("discard", "a"), ("destroy", "b")])],
    ids=["before the guest is sent", "after it is sent"],
)
def test_delete_during_a_move_clears_both_hosts(booted, steps_done, expected):
    due = booted.assign(booted.move(MoveKind.LIVE), "b")
    for _ in range(steps_done):
        due = booted.succeed(due)
    assert booted.run(booted.delete()) == expected
    assert (outcome(booted), booted.migration.status) == (GONE, "cancelled")

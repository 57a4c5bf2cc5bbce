"""The state machine of a move. The server starts on the host a, and a resize is to 4 VCPU."""

import pytest
from kilonova.conductor.operations.leases import Refuse
from kilonova.objects.errors import Conflict, InvalidRequest
from kilonova.objects.messages.servers import MoveKind

from .cloud import LIMITS, sent

REQUEST = "0c8f5a52-7d0b-4f0e-9a55-3f1f1c2b7e10"
BACK_ON_SOURCE = (("ACTIVE", "a", 2), {"a": 2}, "error")


def outcome(cloud):
    assert cloud.operation is None
    assert cloud.by_host(lambda usage: usage.io_ops) == {}
    return cloud.state, cloud.claimed, cloud.migration.status


def advance(cloud, kind, step):
    """Start a move to the host b, and let its steps succeed until this one is due."""
    due = cloud.assign(cloud.move(kind), "b")
    while due[0].operation.step != step:
        due = cloud.succeed(due)
    return due


@pytest.fixture
def resized(booted):
    """A cloud whose resize to the host b waits to be confirmed or reverted."""
    booted.run(booted.assign(booted.move(MoveKind.RESIZE), "b"))
    return booted


def test_live_migration_holds_both_hosts_until_it_releases_the_source(booted):
    prepare = booted.assign(booted.move(MoveKind.LIVE), "b")
    assert (booted.state, booted.claimed) == (("MIGRATING", "a", 2), {"a": 2, "b": 2})
    steps = booted.run(prepare)
    assert steps == [("prepare", "b"), ("send", "a"), ("receive", "b"), ("release", "a")]
    assert outcome(booted) == (("ACTIVE", "b", 2), {"b": 2}, "completed")


def test_evacuation_sends_nothing_to_the_dead_source(booted):
    booted.down.add("a")
    steps = booted.run(booted.assign(booted.move(MoveKind.EVACUATION), "b"))
    assert steps == [("prepare", "b"), ("receive", "b")]
    assert outcome(booted) == (("ACTIVE", "b", 2), {"b": 2}, "done")


def test_resize_waits_with_both_claims_and_outlasts_an_ordinary_lease(resized):
    assert resized.sweep_after(LIMITS.confirm_time - 1) == []
    assert (resized.state, resized.claimed) == (("VERIFY_RESIZE", "b", 4), {"a": 2, "b": 4})


def test_confirm_frees_the_source(resized):
    assert resized.run(resized.decide(keep=True)) == [("release", "a")]
    assert outcome(resized) == (("ACTIVE", "b", 4), {"b": 4}, "confirmed")


def test_revert_restores_the_old_host_and_flavor(resized):
    assert resized.run(resized.decide(keep=False)) == [("clear", "b"), ("restore", "a")]
    assert outcome(resized) == (("ACTIVE", "a", 2), {"a": 2}, "reverted")


def test_resize_confirms_itself_after_confirm_time(resized):
    assert resized.run(resized.sweep_after(LIMITS.confirm_time)) == [("release", "a")]
    assert outcome(resized) == (("ACTIVE", "b", 4), {"b": 4}, "confirmed")


def test_resize_whose_source_is_down_can_be_confirmed_but_not_reverted(resized):
    resized.down.add("a")
    with pytest.raises(Conflict, match="its old host is down"):
        resized.decide(keep=False)
    assert resized.decide(keep=True) == []
    assert outcome(resized) == (("ACTIVE", "b", 4), {"b": 4}, "confirmed")


def test_repeated_confirm_does_not_decide_a_later_resize(resized):
    resized.run(resized.decide(keep=True, request=REQUEST))
    resized.run(resized.assign(resized.move(MoveKind.COLD), "c"))
    assert resized.decide(keep=True, request=REQUEST) == []
    assert resized.server.status == "VERIFY_RESIZE"


def test_only_a_waiting_resize_can_be_decided(booted):
    advance(booted, MoveKind.RESIZE, "send")
    with pytest.raises(Conflict, match="no resize waiting"):
        booted.decide(keep=True)


def test_repeated_request_starts_nothing_and_another_is_refused(booted):
    booted.move(MoveKind.LIVE, request=REQUEST)
    assert booted.move(MoveKind.LIVE, request=REQUEST) == []
    with pytest.raises(Conflict, match="while it is in MIGRATING"):
        booted.move(MoveKind.COLD)


@pytest.mark.parametrize(
    ("kind", "host", "down", "error", "message"),
    [
        (MoveKind.EVACUATION, None, "", InvalidRequest, "its host is still up"),
        (MoveKind.LIVE, None, "a", Conflict, "Evacuate it instead"),
        (MoveKind.LIVE, "a", "", InvalidRequest, 'is on "a" already'),
        (MoveKind.LIVE, "b", "b", InvalidRequest, '"b" is down'),
        (MoveKind.LIVE, "z", "", InvalidRequest, 'There is no host "z"'),
    ],
)
def test_move_that_cannot_work_is_refused_at_once(booted, kind, host, down, error, message):
    booted.down.update(down)
    with pytest.raises(error, match=message):
        booted.move(kind, host)


def test_refusal_by_the_scheduler_leaves_the_server_as_it_was(booted):
    (schedule,) = booted.move(MoveKind.RESIZE)
    assert booted.apply(Refuse(LIMITS, [schedule.operation], "No room.")) == []
    assert outcome(booted) == BACK_ON_SOURCE
    assert (booted.migration.fault, booted.server.fault) == ("No room.", None)


def test_failed_prepare_clears_its_host_and_goes_to_an_alternate(booted):
    clear = booted.fail(booted.assign(booted.move(MoveKind.LIVE), "b", "c"))
    schedule = booted.succeed(clear)
    assert sent(clear + schedule) == [("clear", "b"), ("schedule", "")]
    assert booted.claimed == {"a": 2}
    booted.run(booted.assign(schedule))
    assert outcome(booted) == (("ACTIVE", "c", 2), {"c": 2}, "completed")


def test_move_to_a_named_host_tries_no_other(booted):
    clear = booted.fail(booted.assign(booted.move(MoveKind.LIVE, "b"), "b"))
    assert booted.run(clear) == [("clear", "b")]
    assert outcome(booted) == BACK_ON_SOURCE


def test_failed_send_restores_the_guest_on_its_source(booted):
    clear = booted.fail(advance(booted, MoveKind.RESIZE, "send"))
    assert booted.run(clear) == [("clear", "b"), ("restore", "a")]
    assert outcome(booted) == BACK_ON_SOURCE


def test_failed_restore_leaves_the_server_in_error_with_its_old_claim(resized):
    assert resized.fail(resized.succeed(resized.decide(keep=False))) == []
    assert outcome(resized) == (("ERROR", "a", 2), {"a": 2}, "error")


def test_failed_receive_leaves_the_server_in_error_on_its_destination(booted):
    assert booted.run(booted.fail(advance(booted, MoveKind.LIVE, "receive"))) == [("release", "a")]
    assert outcome(booted) == (("ERROR", "b", 2), {"b": 2}, "error")


def test_cold_move_goes_back_when_its_destination_dies_while_receiving(booted):
    late = advance(booted, MoveKind.RESIZE, "receive")
    booted.down.add("b")
    restore = booted.sweep_after(LIMITS.lease_time)
    assert booted.report(late) == ([], False)
    assert booted.run(restore) == [("restore", "a")]
    assert outcome(booted) == BACK_ON_SOURCE


def test_failed_release_keeps_the_source_claimed_and_is_repeated(booted):
    assert booted.fail(advance(booted, MoveKind.LIVE, "release")) == []
    assert booted.claimed == {"a": 2, "b": 2}
    assert booted.run(booted.sweep_after(LIMITS.lease_time)) == [("release", "a")]
    assert outcome(booted) == (("ACTIVE", "b", 2), {"b": 2}, "completed")


def test_duplicate_prepare_result_is_not_taken_for_the_receive_on_that_host(booted):
    prepare = advance(booted, MoveKind.LIVE, "prepare")
    (receive,) = booted.succeed(booted.succeed(prepare))
    assert booted.succeed(prepare) == []
    assert booted.operation == receive.operation


def test_reply_of_the_scheduler_after_a_takeover_claims_nothing(booted):
    stale = booted.move(MoveKind.LIVE)
    assert sent(booted.sweep_after(LIMITS.lease_time)) == [("schedule", "")]
    assert booted.assign(stale, "b") == []
    assert booted.claimed == {"a": 2}

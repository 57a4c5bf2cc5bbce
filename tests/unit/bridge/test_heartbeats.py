import pytest
from kilonova.bridge.nova_db.heartbeats import HeartbeatTracker
from kilonova.settings import Settings


@pytest.mark.parametrize(("report_interval", "down_time"), [(10, 60), (60, 150), (120, 300)])
def test_host_is_down_when_nova_would_say_so(report_interval, down_time):
    tracker = HeartbeatTracker(
        Settings(default={"report_interval": report_interval, "service_down_time": 60})
    )
    for second in range(down_time + 2):
        tracker.apply([("a", 7, 0)], second)
        assert bool(tracker.silent) == (second > down_time), second

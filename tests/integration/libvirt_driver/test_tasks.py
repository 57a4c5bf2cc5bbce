"""Power actions and rebuilds, on an unprivileged QEMU session."""

import pytest
from kilonova.compute import Task
from kilonova.compute.drivers.libvirt import power
from kilonova.objects.errors import NotFound

from .machines import driver_on, guest


def test_each_task_can_be_done_twice(libvirt, libvirtd, tmp_path, monkeypatch):
    monkeypatch.setattr(power, "_SECONDS_TO_SHUT_DOWN", 0)  # with no disk, nothing hears the button
    driver, server = driver_on(libvirtd.uri, tmp_path, virt_type="qemu"), guest()
    connection = libvirt.open(libvirtd.uri)
    running, off = (libvirt.VIR_DOMAIN_RUNNING, 0, 1), (libvirt.VIR_DOMAIN_SHUTOFF, 0, 0)
    saved = (libvirt.VIR_DOMAIN_SHUTOFF, 1, 0)
    with pytest.raises(NotFound):
        driver.run_task(server, Task.START)
    driver.spawn(server)
    steps = [
        (Task.STOP, off),
        (Task.START, running),
        (Task.PAUSE, (libvirt.VIR_DOMAIN_PAUSED, 0, 0)),
        (Task.UNPAUSE, running),
        (Task.SUSPEND, saved),
        (Task.RESUME, running),
        (Task.REBOOT, running),
        (Task.SUSPEND, saved),
        (Task.HARD_REBOOT, running),
        (Task.REBUILD, running),
    ]
    for task, expected in steps:
        for _ in range(2):
            driver.run_task(server, task)
            domain = connection.lookupByUUIDString(server.uuid)
            assert (domain.state()[0], domain.hasManagedSaveImage(), domain.autostart()) == expected
    assert {task for task, _ in steps} == driver.hypervisor.tasks
    driver.destroy(server.uuid)

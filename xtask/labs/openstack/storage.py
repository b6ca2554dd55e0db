"""Cinder's fake volume driver, with room. As it comes, its pool is fully reserved."""

from cinder.tests.fake_driver import FakeLoggingVolumeDriver


class Driver(FakeLoggingVolumeDriver):  # type: ignore[misc]
    def _update_volume_stats(self) -> None:
        super()._update_volume_stats()
        self._stats["pools"][0].update(
            total_capacity_gb=100000,
            free_capacity_gb=100000,
            reserved_percentage=0,
            multiattach=True,
        )

"""The worlds that `grade` knows. Each line names a `Suite`, which is imported on first use."""

SUITES = {
    "pickup-lag": "truetwin.worlds.pickup.suite:PickupSuite",
    "panda-pickup": "truetwin.worlds.pickup.suite:PickupSuite",
    "courier": "truetwin.worlds.courier.suite:CourierSuite",
    "pick-place": "truetwin.worlds.pickplace.suite:PickPlaceSuite",
}

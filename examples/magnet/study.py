"""Find what a scene lacks, fit a model of it, test that, and predict."""

from pathlib import Path

from truetwin.explore import Scene, Set, Thing, Wait, Workbench, read_trace

HERE = Path(__file__).parent

scene = Scene(
    HERE / "scene.xml",
    {"magnet": Thing("magnet", {"on": 0})},
    noise={"position": 0.0005},
    period_s=0.02,
    inputs=["magnet.on"],
)
bench = Workbench([read_trace("long.csv", scene)])
print(bench.residuals()[0])

bench.load(HERE / "model.py")
for name, (low, high) in bench.fit().intervals().items():
    print(f"{name}: {low:.3g} to {high:.3g}")
print("On a recording that the fit never saw:", bench.validate([read_trace("short.csv", scene)]))

low_m, high_m = bench.rehearse([Set("magnet.on", 1), Wait(200)]).interval("cart.slide")
print(f"Left on for 4 s, the cart is at {1000 * low_m:.1f} to {1000 * high_m:.1f} mm.")

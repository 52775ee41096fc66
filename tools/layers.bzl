"""Which top-level folder may depend on which. Bazel's visibility enforces this table."""

_CORE = ["base", "ir"]

_DEPENDS_ON = {
    "base": [],
    "ir": ["base"],
    "io": _CORE,
    "nn": _CORE,
    "runtime": _CORE,
    "kernels": _CORE + ["runtime"],
    "comm": _CORE + ["runtime"],
    "conformance": _CORE + ["runtime"],
    "passes": _CORE,
    "planner": _CORE + ["passes"],
    "models": _CORE + ["io", "nn"],
    "data": _CORE + ["io", "nn"],
    "hub": _CORE + ["io", "runtime"],
    "platform": _CORE + ["runtime", "kernels", "comm", "passes", "planner"],
    "engine": _CORE + ["io", "nn", "runtime", "comm", "passes", "planner", "platform"],
    "app": _CORE + ["io", "nn", "comm", "conformance", "passes", "planner", "models", "data", "hub", "platform", "engine"],
}

def users_of(folder):
    """The visibility of a target in `folder`: its own folder, those above it, and the tests."""
    above = [name for name, below in _DEPENDS_ON.items() if folder in below]
    return ["//:__pkg__"] + ["//{}:__subpackages__".format(name) for name in above + [folder, "bench", "tests"]]

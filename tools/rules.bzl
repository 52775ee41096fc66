"""C++ rules with the project's include prefix and warnings."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":precompiled.bzl", "precompiled")
load(":unity.bzl", "unity")

# A workspace that depends on us has its own compiler, whose warnings must not stop its build.
_FATAL = [] if Label("//:all").workspace_root else ["-Werror"]

WARNINGS = [
    "-Wall",
    "-Wextra",
] + _FATAL + [
    # Designated initialisers leave members at their defaults on purpose.
    "-Wno-missing-field-initializers",
]

# For code whose speed does not matter. It halves the compile time.
UNOPTIMISED = ["-O0", "-U_FORTIFY_SOURCE"]

# For code that runs long only in tests, and for tests that spend their time in the product: the
# linker keeps the first copy of a template that it meets, so theirs serve the product's code too.
LIGHTLY_OPTIMISED = ["-O1"]

# Shards must list the cases in one order, and a filter may leave some of them no case.
_SHARD_ARGS = ["--order=lex", "--allow-running-no-tests"]

def _precompiled_for(copts, testonly):
    """A target with flags of its own parses the headers itself, so that those flags hold for them."""
    if copts == UNOPTIMISED and testonly:
        return precompiled("precompiled_for_tests")
    return precompiled(None if copts else "precompiled_for_product")

def sw_library(name, srcs = [], copts = [], join = True, implementation_deps = [], **kwargs):
    """A library whose headers are included as "shardwright/<path in the repository>".

    Its sources are compiled as one unit, unless `join` is false.
    """
    header_copts, header_deps = _precompiled_for(copts, kwargs.get("testonly"))
    cc_library(
        name = name,
        srcs = unity(name, srcs, kwargs.get("testonly")) if join else srcs,
        copts = WARNINGS + copts + header_copts,
        implementation_deps = implementation_deps + header_deps,
        include_prefix = "shardwright",
        strip_include_prefix = "/",
        **kwargs
    )

def sw_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = WARNINGS + copts, **kwargs)

def sw_test_library(name, copts = [], deps = [], **kwargs):
    """Code shared by tests."""
    sw_library(name = name, testonly = True, copts = UNOPTIMISED + copts, deps = deps + ["@catch2"], **kwargs)

def sw_test(name, srcs = None, copts = [], deps = [], size = "small", args = [], **kwargs):
    """A Catch2 test, built from <name>.cc unless `srcs` says otherwise."""
    header_copts, header_deps = _precompiled_for(UNOPTIMISED + copts, True)
    cc_test(
        name = name,
        size = size,
        args = args + (_SHARD_ARGS if "shard_count" in kwargs else []),
        srcs = [name + ".cc"] if srcs == None else unity(name, srcs, testonly = True),
        copts = WARNINGS + UNOPTIMISED + copts + header_copts,
        deps = deps + ["@catch2"] + header_deps,
        **kwargs
    )

package(default_visibility = ["//:__pkg__"])

exports_files(["pack.sh"])

filegroup(
    name = "templates",
    srcs = glob(["*.in"]),
)

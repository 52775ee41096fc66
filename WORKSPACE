workspace(name = "shardwright")

load("//third_party:repositories.bzl", "shardwright_repositories")

# Stands in for the rules_cc that Bazel's implicit WORKSPACE suffix would download.
local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)

shardwright_repositories()

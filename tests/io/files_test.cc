#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/io/input.h"
#include "shardwright/io/output.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::io {
namespace {

namespace fs = std::filesystem;
using testing::CheckRefused;
using testing::Must;
using testing::Scratch;
using Names = std::vector<std::string>;

TEST_CASE("what is not a file with content is refused by name") {
  const Scratch dir;
  const auto refused = [](const std::string& path, std::string_view cause) {
    CheckRefused(InputFile::Open(path).status(), {path, cause});
  };
  refused(dir / "absent", "No such file");
  refused(dir.path(), "is a folder");
  refused(dir.Write("empty", ""), "is empty");
  refused(dir.Write("lfs", "version https://git-lfs.github.com/spec/v1\noid"),
          "git lfs pull");
  REQUIRE(mkfifo((dir / "fifo").c_str(), 0600) == 0);
  refused(dir / "fifo", "is a pipe");
}

TEST_CASE("a file is read at positions, until it changes") {
  const Scratch dir;
  const InputFile file = Must(InputFile::Open(dir.Write("f", "0123456789")));
  CHECK(Must(file.ReadUpTo(3, 4)) == "3456");
  CHECK(Must(file.ReadUpTo(8, 4)) == "89");
  dir.Write("f", "0123456");
  const absl::Status status = file.ReadUpTo(0, 2).status();
  CHECK(absl::IsDataLoss(status));
  CHECK(absl::StrContains(status.message(), "from 10 to 7 bytes"));
}

TEST_CASE("text loses its byte-order mark, and must be UTF-8 and small") {
  const Scratch dir;
  CHECK(Must(ReadText(dir.Write("f", "\xEF\xBB\xBFhi\r\n"), 7)) == "hi\r\n");
  CheckRefused(ReadText(dir / "f", 6).status(), {"at most 6 B"});
  CheckRefused(ReadText(dir.Write("f", "\xFF\xFEh"), 7).status(), {"UTF-16"});
  CheckRefused(ReadText(dir.Write("f", "\xFE\xFFh"), 7).status(), {"UTF-16"});
}

TEST_CASE("a glob gives files only, sorted by their bytes") {
  const Scratch dir;
  // The brackets belong to a folder's name, not to the pattern.
  const std::string base = dir / "[run 1]/";
  for (const char* name : {"b.txt", "a10.txt", "a2.txt", "Z.txt", ".hidden.txt",
                           "c.md", "d.txt/e.txt", "d.txt/f/g.txt"}) {
    dir.Write(std::string("[run 1]/") + name, "x");
  }
  fs::create_directory_symlink(base, base + "d.txt/loop");
  const auto matches = [&](const std::string& pattern) {
    Names names = Must(ExpandGlob(base + pattern));
    for (std::string& name : names) name.erase(0, base.size());
    return names;
  };
  CHECK(matches("*.txt") == Names{"Z.txt", "a10.txt", "a2.txt", "b.txt"});
  CHECK(matches("[a-c]?.txt") == Names{"a2.txt"});
  CHECK(matches("*/e.txt") == Names{"d.txt/e.txt"});
  CHECK(matches("c.md") == Names{"c.md"});
  CHECK(matches("**/[beg].txt") ==
        Names{"b.txt", "d.txt/e.txt", "d.txt/f/g.txt"});
  CHECK(matches("d.txt/**") == Names{"d.txt/e.txt", "d.txt/f/g.txt"});
  CheckRefused(ExpandGlob(base + "*.bin").status(), {"*.bin: matches no file"});
}

TEST_CASE("a write that runs out of room leaves the older file") {
  const Scratch dir;
  Must(WriteFile(dir / "f", "first"));
  Must(WriteFile(dir / "f", "second"));
  absl::Status status;
  {
    rlimit limit{};
    REQUIRE(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    const absl::Cleanup restore = [limit] { setrlimit(RLIMIT_FSIZE, &limit); };
    std::signal(SIGXFSZ, SIG_IGN);
    limit.rlim_cur = 100;
    setrlimit(RLIMIT_FSIZE, &limit);
    status = WriteFile(dir / "f", std::string(101, 'x'));
  }
  CHECK(absl::IsInternal(status));
  CHECK(absl::StrContains(status.message(), "cannot write " + (dir / "f")));
  CHECK(dir.Read("f") == "second");
  CHECK(dir.List() == Names{"f"});
}

TEST_CASE("a mount point is told from other folders") {
  CHECK(IsMountPoint("/proc"));
  CHECK(!IsMountPoint("/proc/self"));
  CHECK(!IsMountPoint(Scratch().path()));
}

TEST_CASE("a folder is replaced whole, or not at all") {
  const Scratch dir;
  const auto write = [&](const char* name, const absl::Status& outcome) {
    StagedFolder folder = Must(StagedFolder::Create(dir / "run/model/"));
    Must(WriteFile(StagedFolder::PathFor(dir / "run/model/") / name, "x"));
    return outcome.ok() ? folder.Commit() : outcome;
  };
  Must(write("first", absl::OkStatus()));
  CHECK(absl::IsAborted(write("second", absl::AbortedError(""))));
  CHECK(dir.List("run/model") == Names{"first"});
  CHECK(dir.List("run") == Names{"model"});

  dir.Write("run/.model.partial/left by a killed run", "x");
  Must(write("third", absl::OkStatus()));
  CHECK(dir.List("run/model") == Names{"third"});
  CHECK(dir.List("run") == Names{"model"});
}

}  // namespace
}  // namespace shardwright::io

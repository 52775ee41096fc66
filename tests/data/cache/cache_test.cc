#include "shardwright/data/cache/cache.h"

#include <atomic>
#include <chrono>
#include <filesystem>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/data/cache/eviction.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::data {
namespace {

namespace fs = std::filesystem;
using testing::Must;
using testing::Scratch;
using Names = std::vector<std::string>;

std::string Key(char digit) {
  return std::string(32, digit);
}  // NOLINT(*-braced-init-list)

absl::StatusOr<std::string> MakeTenBytes(Entry& entry) {
  absl::Status status = entry.Append(std::as_bytes(std::span("012345678")));
  if (!status.ok()) return status;
  return "summary";
}

std::string ContentOf(const Entry& entry) {
  std::string bytes(entry.size() - 1, ' ');
  Must(entry.Read(0, std::as_writable_bytes(std::span(bytes))));
  return bytes + " " + entry.summary();
}

TEST_CASE("one maker works, and the others wait for its entry") {
  const Scratch dir;
  std::atomic<bool> waited = false;
  std::atomic<int> makers = 0;
  const Cache cache{dir / "cache", [&](std::string_view) {
                      waited = true;
                      return absl::OkStatus();
                    }};
  const auto get = [&] {
    return cache.Get(Key('a'), [&](Entry& entry) {
      ++makers;
      while (!waited && makers == 1) std::this_thread::yield();
      return MakeTenBytes(entry);
    });
  };
  auto other = std::async(std::launch::async, get);
  CHECK(ContentOf(*Must(get())) == "012345678 summary");
  CHECK(ContentOf(*Must(other.get())) == "012345678 summary");
  CHECK(makers == 1);
  CHECK(dir.List("cache") == Names{Key('a')});
  CHECK(fs::status(dir / "cache").permissions() == fs::perms::owner_all);
}

TEST_CASE("an entry that was cut short is made again") {
  const Scratch dir;
  const Cache cache{dir.path()};
  Must(cache.Get(Key('a'), MakeTenBytes));
  const std::string whole = dir.Read(Key('a'));
  for (size_t size = 0; size < whole.size(); ++size) {
    dir.Write(Key('a'), whole.substr(0, size));
    CHECK(ContentOf(*Must(cache.Get(Key('a'), MakeTenBytes))) ==
          "012345678 summary");
  }
  dir.Write(Key('a'), std::string(whole.size(), '\0'));
  CHECK_FALSE(cache.Recall(Key('a')).has_value());
}

TEST_CASE("a cache that cannot be written costs only time") {
  const Scratch dir;
  const Cache cache{dir.Write("file", "x") + "/cache"};
  CHECK(ContentOf(*Must(cache.Get(Key('a'), MakeTenBytes))) ==
        "012345678 summary");
  cache.Remember(Key('b'), "text");
  CHECK_FALSE(cache.Recall(Key('b')).has_value());
}

TEST_CASE("a file's digest is remembered until the file is touched") {
  const Scratch dir;
  int reads = 0;
  const Cache cache{dir / "cache", [&](std::string_view) {
                      ++reads;
                      return absl::OkStatus();
                    }};
  const std::string path = dir.Write("a.txt", "one");
  const auto digest = [&] {
    return Must(cache.DigestOf(std::vector{Must(io::InputFile::Open(path))}));
  };
  std::this_thread::sleep_for(std::chrono::milliseconds(2100));
  const std::string first = digest();
  CHECK(digest() == first);
  CHECK(reads == 1);
  const auto written = fs::last_write_time(path);
  dir.Write("a.txt", "two");
  fs::last_write_time(path, written);
  CHECK(digest() != first);
}

TEST_CASE("eviction takes the oldest, and nothing in use or of the user's") {
  const Scratch dir;
  const Cache cache{dir.path()};
  const auto in_use = Must(cache.Get(Key('a'), MakeTenBytes));
  for (const char digit : {'b', 'c', 'd'})
    Must(cache.Get(Key(digit), MakeTenBytes));
  const auto age = [&](const std::string& name, int days) {
    fs::last_write_time(
        dir / name, fs::file_time_type::clock::now() - std::chrono::days(days));
  };
  for (const std::string& name :
       {Key('e') + ".part-abcdef", std::string("notes")})
    dir.Write(name, "x");
  age(Key('e') + ".part-abcdef", 1);
  age("notes", 99);
  age(Key('a'), 99);
  age(Key('b'), 31);
  age(Key('c'), 1);
  age(Key('d'), 2);
  Evict(dir.path());
  CHECK(dir.List() == Names{Key('a'), Key('c'), Key('d'), "notes"});
  Evict(dir.path(), 2 * static_cast<int64_t>(fs::file_size(dir / Key('a'))));
  CHECK(dir.List() == Names{Key('a'), Key('c'), "notes"});
}

}  // namespace

}  // namespace shardwright::data

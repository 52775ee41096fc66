#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "catch2/generators/catch_generators_range.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/data/files/byte_stream.h"
#include "shardwright/io/input.h"
#include "shardwright/tests/readers/mutator.h"
#include "tests/data/files/reading.h"
#include "zstd.h"

namespace shardwright::data {
namespace {

using testing::CheckRefused;
using testing::Must;
using testing::Scratch;

Strings PairFiles() {
  return {"pairs.jsonl", "pairs.jsonl.gz", "pairs.jsonl.zst", "pairs.json",
          "pairs.csv",   "pairs.csv.gz",   "pairs.tsv",       "pairs.parquet",
          "pairs.arrow", "pairs.feather"};
}

std::string Fixture(std::string_view name) {
  return absl::StrCat("tests/data/files/fixture/", name);
}

std::string FixtureBytes(std::string_view name) {
  const io::InputFile file = Must(io::InputFile::Open(Fixture(name)));
  return Must(file.ReadUpTo(0, file.size()));
}

// Respells rows in one way, keeping the order of members and types of numbers.
Strings Respelled(Strings rows) {
  for (std::string& row : rows) row = nlohmann::ordered_json::parse(row).dump();
  return rows;
}

std::string Zstd(std::string_view text) {
  std::string frame(ZSTD_compressBound(text.size()), '\0');
  frame.resize(
      ZSTD_compress(frame.data(), frame.size(), text.data(), text.size(), 1));
  return frame;
}

TEST_CASE("every container gives the rows that Python put in it") {
  Strings names = PairFiles();
  names.insert(names.end(),
               {"chats", "chats.parquet", "types.parquet", "types.feather"});
  for (const std::string& name : names) {
    CAPTURE(name);
    const Strings expected =
        absl::StrSplit(FixtureBytes(name.substr(0, name.find('.')) + ".jsonl"),
                       '\n', absl::SkipEmpty());
    CHECK(Respelled(Must(ReadRows(Fixture(name)))) == Respelled(expected));
    CHECK(NamesRows(Fixture(name)));
  }
}

TEST_CASE("first bytes count for more than a name") {
  const Scratch dir;
  for (const char* name : {"pairs.parquet", "pairs.arrow", "pairs.feather",
                           "pairs.jsonl.gz", "pairs.jsonl.zst", "pairs.json"}) {
    CAPTURE(name);
    CHECK(Must(ReadRows(dir.Write("data", FixtureBytes(name)))).size() == 3);
  }
  CHECK(NumberedRows("a.parquet.gzip", FixtureBytes("pairs.parquet")).size() ==
        3);
  CheckFileRefused("a.parquet", "<html>Not found</html>", {"not Parquet"});
  CheckFileRefused("a.jsonl.gz", "{}\n", {"the name says gzip"});
  CheckFileRefused("a.zst", Zstd(FixtureBytes("pairs.parquet")),
                   {"unpack it first"});
  CheckFileRefused("a.tar.zst", Zstd("a"), {"tar data"});
  CheckFileRefused("a.xlsx", "PK\x03\x04", {"save the sheet as CSV"});
  CheckFileRefused("a.txt.zst", Zstd(""), {"the file is empty"});
}

TEST_CASE("a visitor sees rows in order, and its error comes back unchanged") {
  const std::string name = GENERATE(from_range(PairFiles()));
  CAPTURE(name);
  const DataFile data = Must(FindFiles(Strings{Fixture(name)})).front();
  const absl::Status stop = absl::AbortedError("enough");
  int visits = 0;
  std::string place;
  CHECK(ForEachRow(data, [&](const Row& row) {
          CHECK((row.consumed > 0 && row.consumed <= data.file.size()));
          place = NameRow(data, row.number);
          return ++visits == 2 ? stop : absl::OkStatus();
        }) == stop);
  const bool has_header = absl::StrContains(name, "sv");
  CHECK(HasOnlyStrings(data) == has_header);
  CHECK(place == Fixture(name) + (absl::StrContains(name, "jsonl") ? ":2"
                                  : has_header ? ": row 3"
                                               : ": row 2"));
}

TEST_CASE("a file that is cut anywhere is refused") {
  const Scratch dir;
  for (const char* name : {"pairs.csv.gz", "pairs.json", "pairs.parquet",
                           "pairs.arrow", "pairs.feather"}) {
    const std::string whole = FixtureBytes(name);
    for (size_t size = 1; size < whole.size(); ++size) {
      CAPTURE(name, size);
      CheckRefused(ReadRows(dir.Write(name, whole.substr(0, size))).status(),
                   {name});
    }
  }
  const std::string frames = FixtureBytes("pairs.jsonl.zst");
  CheckFileRefused("a.zst", frames.substr(0, frames.size() - 1),
                   {"zstd data is truncated"});
}

TEST_CASE("damage that a format can tell is refused") {
  std::string gzip = FixtureBytes("pairs.jsonl.gz");
  CheckFileRefused("a.gz", gzip + "more", {"gzip data is damaged"});
  gzip[gzip.size() - 6] ^= 1;  // In the checksum.
  CheckFileRefused("a.gz", gzip, {"gzip data is damaged"});

  std::string parquet = FixtureBytes("pairs.parquet");
  parquet[parquet.find("She said")] = 's';
  CheckFileRefused("a.parquet", parquet, {"damaged", "CRC"});

  std::string stream = FixtureBytes("pairs.arrow");
  CheckFileRefused("a.arrow", stream + stream, {"ends before the file does"});
  stream[stream.rfind("slash")] = '\xFF';
  CheckFileRefused("a.arrow", stream, {"a.arrow: row 3 or later", "UTF8"});
}

TEST_CASE("a Parquet file that changes is not blamed on the user") {
  const Scratch dir;
  const std::string path = dir.Write("a.pq", FixtureBytes("pairs.parquet"));
  const DataFile data = Must(FindFiles(Strings{path})).front();
  dir.Write("a.pq", "PAR1");
  CHECK(absl::IsDataLoss(
      ForEachRow(data, [](const Row&) { return absl::OkStatus(); })));
}

TEST_CASE("text is decompressed in pieces of any size") {
  testing::Mutator random(1);
  std::string text(1 << 20, ' ');
  for (char& c : text) c = static_cast<char>('a' + random.Below(26));
  const Scratch dir;
  const std::string frames =
      Zstd(text.substr(0, 1000)) + Zstd("") + Zstd(text.substr(1000));
  const DataFile data =
      Must(FindFiles(Strings{dir.Write("a.txt.zst", frames)})).front();
  CHECK(data.format == Format::kText);
  ByteStream stream = Must(ByteStream::Open(data));
  std::string read;
  size_t count = 1;
  while (Must(stream.Append(count, read)) == count)
    count = 1 + random.Below(9000);
  CHECK((read == text));
  CHECK(stream.consumed() == std::ssize(frames));
}

TEST_CASE("a small file cannot stand for a huge row or corpus") {
  const auto repeated = [](std::string_view start, int mebibytes) {
    const std::string frame = Zstd(std::string(1 << 20, 'a'));
    std::string frames = Zstd(start);
    for (int i = 0; i < mebibytes; ++i) frames += frame;
    return frames;
  };
  CheckFileRefused("a.jsonl.zst", repeated("{}\n{\"a\": \"", 65),
                   {".zst:2: the line is longer than 64.0 MiB"});
  CheckFileRefused("a.json.zst", repeated("[{}, \"", 65),
                   {"row 2: the row is longer than 64.0 MiB"});
  CheckFileRefused("a.csv.zst", repeated("a,b\n1,", 65),
                   {"row 2: the row is longer than 64.0 MiB"});
  CheckRefused(ReadRows(Fixture("long_row.arrow")).status(),
               {"row 1: the row is longer than 64.0 MiB"});

  const Scratch dir;
  const auto files = Must(FindFiles(Strings{
      dir.Write("a.zst", repeated("", 300)), Fixture("many_rows.arrow")}));
  ByteStream stream = Must(ByteStream::Open(files[0]));
  std::string piece(1 << 20, '\0');
  for (int i = 0; i < 256; ++i) Must(stream.Read(piece));
  CheckRefused(stream.Read(piece).status(), {"the limit is 500 times"});
  CheckRefused(
      ForEachRow(files[1], [](const Row&) { return absl::OkStatus(); }),
      {"the limit is 500 times"});
}

TEST_CASE("a mutated file is read, or refused by name") {
  Strings names = PairFiles();
  names.insert(names.end(), {"types.parquet", "types.feather"});
  const Scratch dir;
  testing::Mutator mutator(17);
  for (const std::string& name : names) {
    const std::string whole = FixtureBytes(name);
    int refusals = 0;
    for (int trial = 0; trial < 200; ++trial) {
      CAPTURE(name, trial);
      // An edit that moves bytes spoils every offset of a binary file at once.
      std::string mutant = trial % 2 == 0 ? mutator.Mutate(whole) : whole;
      if (mutant == whole) {
        mutant[mutator.Below(whole.size())] =
            static_cast<char>(mutator.Below(256));
      }
      const absl::Status status = ReadRows(dir.Write(name, mutant)).status();
      if (status.ok()) continue;
      ++refusals;
      CheckRefused(status, {name});
    }
    // The lines of JSONL are checked by whoever parses them.
    CHECK((refusals > 0 || name == "pairs.jsonl"));
  }
}

}  // namespace
}  // namespace shardwright::data

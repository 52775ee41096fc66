#include "shardwright/tests/io/testing.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"

namespace shardwright::testing {

namespace fs = std::filesystem;

void Must(const absl::Status& status) {
  INFO(status.ToString());
  REQUIRE(status.ok());
}

void CheckRefused(const absl::Status& status,
                  std::initializer_list<std::string_view> parts) {
  INFO(status.ToString());
  CHECK(absl::IsInvalidArgument(status));
  CHECK_FALSE(absl::StrContains(status.message(), '\n'));
  for (const std::string_view part : parts) {
    CAPTURE(part);
    CHECK(absl::StrContains(status.message(), part));
  }
}

Scratch::Scratch() : path_(fs::temp_directory_path() / "scratch-XXXXXX") {
  REQUIRE(mkdtemp(path_.data()) != nullptr);
}

Scratch::~Scratch() { fs::remove_all(path_); }

std::string Scratch::operator/(std::string_view name) const {
  return absl::StrCat(path_, "/", name);
}

std::string Scratch::Write(std::string_view name,
                           std::string_view content) const {
  const fs::path path = *this / name;
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

std::string Scratch::Read(std::string_view name) const {
  std::ifstream file(*this / name, std::ios::binary);
  REQUIRE(file.is_open());
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<std::string> Scratch::List(std::string_view name) const {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(*this / name)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace shardwright::testing

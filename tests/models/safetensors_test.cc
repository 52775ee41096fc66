#include "shardwright/io/safetensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/io/floats.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::hf {
namespace {

using testing::Bytes;
using testing::CheckRefused;
using testing::Must;
using testing::Scratch;
using Floats = std::vector<float>;
using Halves = std::vector<uint16_t>;

std::string File(const std::string& header, const std::string& data) {
  return Bytes<uint64_t>({header.size()}) + header + data;
}

std::string Entry(std::string_view name, std::string_view dtype,
                  std::string_view shape, std::string_view offsets) {
  return absl::StrCat("\"", name, R"(":{"dtype":")", dtype, R"(","shape":)",
                      shape, R"(,"data_offsets":)", offsets, "}");
}

Floats Read(const io::StoredTensor& tensor, int64_t offset, int64_t count) {
  Floats values(count);
  Must(tensor.Read(offset, values));
  return values;
}

absl::StatusOr<Halves> ToHalves(DType type, const Floats& values) {
  Halves halves(values.size());
  absl::Status status =
      io::Encode(type, values, std::as_writable_bytes(std::span(halves)));
  if (!status.ok()) return status;
  return halves;
}

TEST_CASE("fp16 converts as the compiler's _Float16 does") {
  int wrong = 0;
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float value = std::bit_cast<_Float16>(bits);
    const float next = std::bit_cast<_Float16>(static_cast<uint16_t>(bits + 1));
    float decoded = 0;
    io::Decode(DType::kF16, std::as_bytes(std::span(&bits, 1)), {&decoded, 1});
    wrong += decoded != value;
    const float tie = (value + next) / 2;
    const Floats values = {value, -tie, std::nextafter(tie, value),
                           std::nextafter(tie, next)};
    wrong += !std::ranges::equal(
        ToHalves(DType::kF16, values).value(), values, {}, {}, [](float x) {
          return std::bit_cast<uint16_t>(static_cast<_Float16>(x));
        });
  }
  CHECK(wrong == 0);
}

TEST_CASE("narrowing keeps what is not finite, and refuses to overflow") {
  CHECK(Must(ToHalves(DType::kF16, {65519.0F, -INFINITY, NAN})) ==
        Halves{0x7bff, 0xfc00, 0x7e00});
  CHECK(absl::IsOutOfRange(ToHalves(DType::kF16, {-65520.0F}).status()));
  CHECK(Must(ToHalves(DType::kBF16, {0x1.01p0F, 0x1.03p0F, 0x1.0101p0F})) ==
        Halves{0x3f80, 0x3f82, 0x3f81});
  CHECK(absl::IsOutOfRange(
      ToHalves(DType::kBF16, {std::numeric_limits<float>::max()}).status()));
}

TEST_CASE("tensors of each type are read, whole or in part") {
  const Scratch dir;
  const io::StoredTensors tensors = Must(io::OpenSafetensors(dir.Write(
      "f", File(absl::StrCat(R"({"__metadata__":{"format":"pt"},)",
                             Entry("a", "F32", "[2,2]", "[6,22]"), ",",
                             Entry("b", "BF16", "[]", "[4,6]"), ",",
                             Entry("c", "F16", "[2]", "[0,4]"), "}  "),
                Bytes(Halves{0xc100, 0xfc00, 0x3fc0}) +
                    Bytes(Floats{1, 2, 3, 4})))));
  REQUIRE(tensors.size() == 3);
  CHECK(tensors.at("a").shape == Shape{2, 2});
  CHECK(Read(tensors.at("a"), 1, 2) == Floats{2, 3});
  CHECK(Read(tensors.at("b"), 0, 1) == Floats{1.5});
  CHECK(Read(tensors.at("c"), 0, 2) == Floats{-2.5, -INFINITY});
  Floats two(2);
  CHECK(absl::IsInternal(tensors.at("c").Read(1, two)));
}

TEST_CASE("a hostile header is refused") {
  const Scratch dir;
  const auto refused = [&](const std::string& content, std::string_view cause) {
    CheckRefused(io::OpenSafetensors(dir.Write("f", content)).status(),
                 {dir / "f", cause});
  };
  const auto with = [](const std::string& entries) {
    return File("{" + entries + "}", "12345678");
  };
  const auto f32 = [&](std::string_view shape, std::string_view offsets) {
    return with(Entry("a", "F32", shape, offsets));
  };
  refused("1234567", "truncated");
  refused(Bytes<uint64_t>({3}) + "{}", "truncated");
  refused(Bytes<int64_t>({-1}) + "{}", "not a safetensors file");
  refused("version https://git-lfs.github.com/spec/v1\n", "Git LFS");
  refused(File("", ""), "not valid JSON");
  refused(File("{\"\xFF\n\":1}", ""), "not valid JSON");
  refused(File("[]", ""), "not a JSON object");
  refused(File(std::string(100000, '['), ""), "nested more than");
  refused(with(R"("a\nb":7)"), R"(tensor "a\nb": its dtype is null)");
  refused(with(Entry("a", "I64", "[1]", "[0,8]")), "dtype is \"I64\"");
  for (const char* shape : {"2", "null", "[-2]", "[2.0]", "[\"2\"]", "[[2]]",
                            "[18446744073709551615]", "[1,1,1,1,1,1,2]"}) {
    refused(f32(shape, "[0,8]"), "shape must be");
  }
  refused(f32("[0]", "[0,0]"), "below 1");
  // The byte size of this shape wraps round to 8.
  refused(f32("[4611686018427387906]", "[0,8]"), "more than 2^44");
  refused(f32("[4294967296,4294967296]", "[0,0]"), "more than 2^44");
  refused(f32("[2]", "[-8,0]"), "data_offsets must be");
  for (const char* offsets : {"[]", "[8]", "[0,8,8]", "[8,0]", "[0,4]"}) {
    refused(f32("[2]", offsets), "takes 8 bytes");
  }
  refused(f32("[2]", "[1,9]"), "truncated");
  refused(f32("[2]", "[9223372036854775799,9223372036854775807]"), "truncated");
  refused(f32("[1]", "[4,8]"), "4 bytes before");
  refused(f32("[1]", "[0,4]"), "the last 4 bytes");
  const std::string a = Entry("a", "F32", "[2]", "[0,8]");
  refused(with(a + "," + Entry("b", "F16", "[1]", "[6,8]")), "overlap");
  refused(with(a + "," + a), "\"a\" appears twice");
}

TEST_CASE(
    "no cut of a file is accepted, and no changed byte reads outside it") {
  const Scratch dir;
  const std::string good = File("{" + Entry("a", "F16", "[2,2]", "[0,8]") + "}",
                                std::string(8, '\0'));
  for (size_t i = 0; i < good.size(); ++i) {
    CAPTURE(i);
    CheckRefused(
        io::OpenSafetensors(dir.Write("f", good.substr(0, i))).status(), {});
    for (const char byte : {'\0', '9', '-', '\xFF'}) {
      std::string changed = good;
      changed[i] = byte;
      const auto tensors = io::OpenSafetensors(dir.Write("f", changed));
      if (tensors.ok()) {
        const io::StoredTensor& tensor = tensors->begin()->second;
        Read(tensor, 0, Elements(tensor.shape));
      } else {
        CheckRefused(tensors.status(), {});
      }
    }
  }
}

TEST_CASE("the writer lays a file out as the format says") {
  const Scratch dir;
  const std::vector<io::TensorSpec> tensors = {{"w", {1, 2}}, {"b", {1}}};
  Must(io::WriteSafetensors(dir / "f", tensors, DType::kBF16,
                            [](std::string_view name, int64_t, auto values) {
                              std::ranges::fill(values, name == "w" ? 1 : -2);
                              return absl::OkStatus();
                            }));
  CHECK(dir.Read("f") ==
        File(R"({"__metadata__":{"format":"pt"},)"
             R"("b":{"data_offsets":[4,6],"dtype":"BF16","shape":[1]},)"
             R"("w":{"data_offsets":[0,4],"dtype":"BF16","shape":[1,2]}}  )",
             Bytes(Halves{0x3f80, 0x3f80, 0xc000})));
}

TEST_CASE("a large tensor is written in bounded pieces") {
  const Scratch dir;
  const std::vector<io::TensorSpec> tensors = {{"w", {io::kPieceElements + 2}}};
  std::vector<int64_t> sizes;
  Must(io::WriteSafetensors(dir / "f", tensors, DType::kF32,
                            [&](std::string_view, int64_t offset, auto values) {
                              std::iota(values.begin(), values.end(), offset);
                              sizes.push_back(std::ssize(values));
                              return absl::OkStatus();
                            }));
  CHECK(sizes == std::vector<int64_t>{io::kPieceElements, 2});
  CHECK(Read(Must(io::OpenSafetensors(dir / "f")).at("w"),
             io::kPieceElements - 1, 3) == Floats{262143, 262144, 262145});
}

}  // namespace
}  // namespace shardwright::hf

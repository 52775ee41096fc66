#include "shardwright/io/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/io/floats.h"
#include "shardwright/io/json.h"
#include "shardwright/io/output.h"

namespace shardwright::io {
namespace {

constexpr int64_t kLengthBytes = 8;
constexpr std::string_view kMetadata = "__metadata__";

int64_t ByteSize(const Shape& shape, DType type) {
  return Elements(shape) * SizeOf(type);
}

absl::StatusOr<DType> ParseType(const Json& dtype) {
  for (const DType type : kDTypes) {
    if (IsFloat(type) && dtype == TraitsOf(type).safetensors_name) return type;
  }
  return Invalid("its dtype is ", Show(dtype),
                 ", and only F32, BF16 and F16 can be read");
}

absl::StatusOr<std::vector<int64_t>> ParseSizes(const Json& entry,
                                                std::string_view key) {
  const Json& list = Member(entry, key);
  std::vector<int64_t> sizes;
  for (const Json& item : list) sizes.push_back(AsInteger(item).value_or(-1));
  if (!list.is_array() || sizes.size() > kMaxRank ||
      std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
    return Invalid(key, " must be a short list of sizes, not ", Show(list));
  }
  return sizes;
}

// Bytes of a file, from the end of its header.
struct Extent {
  int64_t first = 0;
  int64_t size = 0;
  std::string name;

  auto operator<=>(const Extent&) const = default;
};

// Adds a tensor's extent, and unless it is a mask of bytes, the tensor.
// `data_start` is where the header ends.
absl::Status ParseTensor(const std::string& name, const Json& entry,
                         const InputFile& file, int64_t data_start,
                         std::vector<Extent>& extents, StoredTensors& tensors) {
  const Json& dtype = Member(entry, "dtype");
  std::optional<DType> type;
  if (!name.ends_with(kCausalMask) || (dtype != "U8" && dtype != "BOOL")) {
    SW_ASSIGN_OR_RETURN(type, ParseType(dtype));
  }
  SW_ASSIGN_OR_RETURN(Shape shape, ParseSizes(entry, "shape"));
  SW_RETURN_IF_ERROR(CheckShape(shape));
  SW_ASSIGN_OR_RETURN(const auto range, ParseSizes(entry, "data_offsets"));
  const int64_t size = type ? ByteSize(shape, *type) : Elements(shape);
  if (range.size() != 2 || range[1] - range[0] != size) {
    return Invalid("its shape ", ToString(shape), " takes ", size,
                   " bytes, and its data_offsets are ", ToString(range));
  }
  if (range[1] > file.size() - data_start) {
    return Invalid("the file is truncated: the tensor ends ", range[1],
                   " bytes after the header, and the file ",
                   file.size() - data_start, "; download it again");
  }
  extents.push_back({range[0], size, name});
  if (type)
    tensors.emplace(name, StoredTensor{file, data_start + range[0], *type,
                                       std::move(shape)});
  return absl::OkStatus();
}

// The tensors must fill the bytes [0, end) exactly.
absl::Status CheckCoverage(std::vector<Extent> extents, int64_t end) {
  std::ranges::sort(extents);
  int64_t start = 0;
  std::string_view previous;
  for (const auto& [first, size, name] : extents) {
    if (first < start) {
      return Invalid("tensors ", Show(previous), " and ", Show(name),
                     " overlap");
    }
    if (first > start) {
      return Invalid(first - start, " bytes before tensor ", Show(name),
                     " belong to no tensor");
    }
    start += size;
    previous = name;
  }
  if (start == end) return absl::OkStatus();
  return Invalid("the last ", end - start, " bytes belong to no tensor");
}

absl::StatusOr<StoredTensors> ParseHeader(std::string_view text,
                                          const InputFile& file) {
  const absl::StatusOr<Json> header = ParseJson(text);
  if (!header.ok()) return WithContext(header.status(), "bad header");
  if (!header->is_object()) return Invalid("the header is not a JSON object");
  const int64_t data_start = kLengthBytes + std::ssize(text);
  StoredTensors tensors;
  std::vector<Extent> extents;
  for (const auto& [name, entry] : header->items()) {
    if (name == kMetadata) continue;
    const absl::Status status =
        ParseTensor(name, entry, file, data_start, extents, tensors);
    if (!status.ok())
      return WithContext(status, absl::StrCat("tensor ", Show(name)));
  }
  SW_RETURN_IF_ERROR(
      CheckCoverage(std::move(extents), file.size() - data_start));
  return tensors;
}

// The header begins with its length, and is padded so that the tensors are
// aligned.
std::string MakeHeader(std::span<const TensorSpec> tensors,
                       std::span<const DType> types) {
  // transformers 4 refuses a file without this.
  Json header = {{kMetadata, {{"format", "pt"}}}};
  int64_t start = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorSpec& tensor = tensors[i];
    const int64_t end = start + ByteSize(tensor.shape, types[i]);
    header[tensor.name] = {{"dtype", TraitsOf(types[i]).safetensors_name},
                           {"shape", tensor.shape},
                           {"data_offsets", {start, end}}};
    start = end;
  }
  std::string text =
      header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(RoundUp(std::ssize(text), kLengthBytes), ' ');
  const auto length =
      std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{text.size()});
  return text.insert(0, length.data(), length.size());
}

absl::Status AppendTensor(const TensorSpec& tensor, DType type,
                          const TensorSource& values, const Append& append) {
  const int64_t elements = Elements(tensor.shape);
  std::vector<float> piece;
  std::string bytes;
  for (int64_t offset = 0; offset < elements; offset += kPieceElements) {
    piece.resize(std::min(kPieceElements, elements - offset));
    bytes.resize(piece.size() * SizeOf(type));
    SW_RETURN_IF_ERROR(values(tensor.name, offset, piece));
    SW_RETURN_IF_ERROR(WithContext(
        Encode(type, piece, std::as_writable_bytes(std::span(bytes))),
        tensor.name));
    SW_RETURN_IF_ERROR(append(bytes));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StoredTensor::Read(int64_t offset, std::span<float> values) const {
  if (offset < 0 || std::ssize(values) > Elements(shape) - offset) {
    return Internal(file.path(), ": cannot read ", values.size(),
                    " elements at ", offset, " of shape ", ToString(shape));
  }
  std::vector<std::byte> bytes(values.size() * SizeOf(type));
  SW_RETURN_IF_ERROR(file.Read(start + (offset * SizeOf(type)), bytes));
  Decode(type, bytes, values);
  return absl::OkStatus();
}

absl::StatusOr<StoredTensors> OpenSafetensors(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const auto file, InputFile::Open(path));
  if (file.size() < kLengthBytes) {
    return Invalid(path, ": the file is truncated: it has only ", file.size(),
                   " bytes; download it again");
  }
  uint64_t length = 0;
  SW_RETURN_IF_ERROR(
      file.Read(0, std::as_writable_bytes(std::span(&length, 1))));
  if (length > kMaxJsonBytes) {
    return Invalid(path, ": not a safetensors file: it gives its header ",
                   length, " bytes, and the limit is ",
                   FormatBytes(kMaxJsonBytes));
  }
  if (std::cmp_greater(length, file.size() - kLengthBytes)) {
    return Invalid(path, ": the file is truncated: its header alone takes ",
                   length, " bytes, and it has ", file.size(),
                   "; download it again");
  }
  SW_ASSIGN_OR_RETURN(
      const std::string text,
      file.ReadUpTo(kLengthBytes, static_cast<int64_t>(length)));
  absl::StatusOr<StoredTensors> tensors = ParseHeader(text, file);
  if (!tensors.ok()) return WithContext(tensors.status(), path);
  return tensors;
}

absl::Status WriteSafetensors(const std::string& path,
                              std::span<const TensorSpec> tensors, DType type,
                              const TensorSource& values) {
  return WriteFile(path, [&](const Append& append) {
    return AppendSafetensors(tensors, type, values, append);
  });
}

absl::Status AppendSafetensors(std::span<const TensorSpec> tensors, DType type,
                               const TensorSource& values,
                               const Append& append) {
  return AppendSafetensors(tensors, std::vector(tensors.size(), type), values,
                           append);
}

absl::Status AppendSafetensors(std::span<const TensorSpec> tensors,
                               std::span<const DType> types,
                               const TensorSource& values,
                               const Append& append) {
  SW_RETURN_IF_ERROR(append(MakeHeader(tensors, types)));
  for (size_t i = 0; i < tensors.size(); ++i) {
    SW_RETURN_IF_ERROR(AppendTensor(tensors[i], types[i], values, append));
  }
  return absl::OkStatus();
}

}  // namespace shardwright::io

#include "shardwright/io/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <functional>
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

absl::StatusOr<ElementType> ParseType(const Json& dtype) {
  for (const ElementType& type : ElementTypes()) {
    if (dtype == type.name) return type;
  }
  return Invalid("its dtype is ", Show(dtype), ", which cannot be read");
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

// Adds a tensor and its extent. `data_start` is where the header ends.
absl::Status ParseTensor(const std::string& name, const Json& entry,
                         const InputFile& file, int64_t data_start,
                         std::vector<Extent>& extents, RawTensors& tensors) {
  SW_ASSIGN_OR_RETURN(const ElementType type,
                      ParseType(Member(entry, "dtype")));
  SW_ASSIGN_OR_RETURN(Shape shape, ParseSizes(entry, "shape"));
  SW_RETURN_IF_ERROR(CheckShape(shape));
  SW_ASSIGN_OR_RETURN(const auto range, ParseSizes(entry, "data_offsets"));
  const int64_t size = Elements(shape) * type.bytes;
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
  tensors.emplace(
      name, RawTensor{file, data_start + range[0], type, std::move(shape)});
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

absl::StatusOr<RawTensors> ParseHeader(std::string_view text,
                                       const InputFile& file) {
  const absl::StatusOr<Json> header = ParseJson(text);
  if (!header.ok()) return WithContext(header.status(), "bad header");
  if (!header->is_object()) return Invalid("the header is not a JSON object");
  const int64_t data_start = kLengthBytes + std::ssize(text);
  RawTensors tensors;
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
std::string MakeHeader(std::span<const EncodedTensor> tensors) {
  // transformers 4 refuses a file without this.
  Json header = {{kMetadata, {{"format", "pt"}}}};
  int64_t start = 0;
  for (const EncodedTensor& tensor : tensors) {
    const int64_t end = start + tensor.bytes();
    header[tensor.name] = {{"dtype", tensor.type.name},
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

absl::StatusOr<RawTensors> OpenRawSafetensors(const std::string& path) {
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
  absl::StatusOr<RawTensors> tensors = ParseHeader(text, file);
  if (!tensors.ok()) return WithContext(tensors.status(), path);
  return tensors;
}

absl::StatusOr<StoredTensors> OpenSafetensors(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const RawTensors raw, OpenRawSafetensors(path));
  StoredTensors tensors;
  for (const auto& [name, tensor] : raw) {
    const std::optional<DType> type = tensor.type.AsFloat();
    if (!type) {
      return Invalid(path, ": tensor ", Show(name), ": its dtype is ",
                     Show(tensor.type.name),
                     ", and only F32, BF16 and F16 can be read");
    }
    tensors.emplace(
        name, StoredTensor{tensor.file, tensor.start, *type, tensor.shape});
  }
  return tensors;
}

absl::Status EncodedTensor::AppendTo(const Append& append) const {
  const int64_t elements = Elements(shape);
  std::string piece;
  for (int64_t offset = 0; offset < elements; offset += kPieceElements) {
    piece.resize(std::min(kPieceElements, elements - offset) * type.bytes);
    SW_RETURN_IF_ERROR(read(offset, std::as_writable_bytes(std::span(piece))));
    SW_RETURN_IF_ERROR(append(piece));
  }
  return absl::OkStatus();
}

EncodedTensor Unchanged(const std::string& name, const RawTensor& tensor) {
  return {name, tensor.type, tensor.shape,
          std::bind_front(&RawTensor::Read, tensor)};
}

EncodedTensor Encoded(const TensorSpec& tensor, DType type,
                      const TensorSource& values) {
  const auto read = [name = tensor.name, type, values](
                        int64_t offset, std::span<std::byte> bytes) {
    std::vector<float> piece(bytes.size() / SizeOf(type));
    SW_RETURN_IF_ERROR(values(name, offset, piece));
    return WithContext(Encode(type, piece, bytes), name);
  };
  return {tensor.name, ElementTypeOf(type), tensor.shape, read};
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
  std::vector<EncodedTensor> encoded;
  encoded.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i)
    encoded.push_back(Encoded(tensors[i], types[i], std::cref(values)));
  return AppendSafetensors(std::move(encoded), append);
}

absl::Status AppendSafetensors(std::vector<EncodedTensor> tensors,
                               const Append& append) {
  std::ranges::stable_sort(
      tensors, std::greater(),
      [](const EncodedTensor& tensor) { return tensor.type.bytes; });
  SW_RETURN_IF_ERROR(append(MakeHeader(tensors)));
  for (const EncodedTensor& tensor : tensors)
    SW_RETURN_IF_ERROR(tensor.AppendTo(append));
  return absl::OkStatus();
}

}  // namespace shardwright::io

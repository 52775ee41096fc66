#include "shardwright/models/hf/file_tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/io/floats.h"
#include "shardwright/io/json.h"

namespace shardwright::hf {
namespace {

using ValueReader = decltype(FileTensor::read);
using ByteValues = std::array<float, 256>;

constexpr std::string_view kFp8Scales = "_scale_inv";
constexpr std::string_view kMxfp4Blocks = "_blocks";
constexpr std::string_view kMxfp4Scales = "_scales";
constexpr int64_t kMxfp4BlockSize = 32;

template <typename Function>
ByteValues Tabulate(const Function& value_of) {
  ByteValues values = {};
  for (size_t code = 0; code < values.size(); ++code)
    values[code] = value_of(static_cast<uint8_t>(code));
  return values;
}

// The value of each byte of a tensor of 8-bit floats. Plain bytes are taken for
// exponents, which is how most files hold the type E8M0.
const ByteValues& ValuesOfBytes(const io::ElementType& type) {
  static const ByteValues e4m3 =
      Tabulate([](uint8_t code) { return FromFloat8(DType::kE4M3, code); });
  static const ByteValues e5m2 =
      Tabulate([](uint8_t code) { return FromFloat8(DType::kE5M2, code); });
  static const ByteValues e8m0 = Tabulate([](uint8_t code) {
    return code == 255 ? NAN : std::ldexp(1.0F, code - 127);
  });
  if (type.name == "F8_E4M3") return e4m3;
  return type.name == "F8_E5M2" ? e5m2 : e8m0;
}

bool IsFp8(const io::ElementType& type) {
  return type.name == "F8_E4M3" || type.name == "F8_E5M2";
}

bool IsExponent(const io::ElementType& type) {
  return type.name == "U8" || type.name == "F8_E8M0";
}

// `tensor` is of floats, of fp8 or of exponents.
absl::Status ReadValues(const io::RawTensor& tensor, int64_t offset,
                        std::span<float> values) {
  std::vector<std::byte> bytes(values.size() * tensor.type.bytes);
  SW_RETURN_IF_ERROR(tensor.Read(offset, bytes));
  if (const std::optional<DType> type = tensor.type.AsFloat()) {
    io::Decode(*type, bytes, values);
  } else {
    const ByteValues& table = ValuesOfBytes(tensor.type);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = table[std::to_integer<size_t>(bytes[i])];
  }
  return absl::OkStatus();
}

// Matrices [..., rows, columns] in fp8, in which each block has a scale to
// multiply by. The blocks at the edges may be smaller.
struct Fp8Matrices {
  absl::Status operator()(int64_t offset, std::span<float> values) const {
    SW_RETURN_IF_ERROR(ReadValues(codes, offset, values));
    if (values.empty()) return absl::OkStatus();
    const int64_t rows = codes.shape[codes.shape.size() - 2];
    const int64_t columns = codes.shape.back();
    const int64_t across = CeilDiv(columns, block_columns);
    // The first scale of the row that has the element `index`.
    const auto row_scales = [&](int64_t index) {
      const int64_t row = index / columns;
      return across * ((row / rows * CeilDiv(rows, block_rows)) +
                       (row % rows / block_rows));
    };
    const int64_t first = row_scales(offset);
    std::vector<float> factors(row_scales(offset + std::ssize(values) - 1) +
                               across - first);
    SW_RETURN_IF_ERROR(ReadValues(scales, first, factors));
    while (!values.empty()) {
      const int64_t column = offset % columns;
      const int64_t count = std::min({block_columns - (column % block_columns),
                                      columns - column, std::ssize(values)});
      const float factor =
          factors[row_scales(offset) - first + (column / block_columns)];
      for (float& value : values.first(count)) value *= factor;
      values = values.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  io::RawTensor codes;
  io::RawTensor scales;
  int64_t block_rows = 0;
  int64_t block_columns = 0;
};

// Matrices [count, inputs, outputs] in MXFP4. Two inputs share a byte, the even
// one in its low half, and 32 share an exponent.
struct Mxfp4Matrices {
  absl::Status operator()(int64_t offset, std::span<float> values) const {
    constexpr std::array<float, 16> kE2M1 = {
        0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
    if (values.empty()) return absl::OkStatus();
    const int64_t outputs = codes.shape.back();
    const int64_t first = offset / outputs;
    const int64_t last = (offset + std::ssize(values) - 1) / outputs;
    const int64_t first_block = first / kMxfp4BlockSize;
    std::vector<std::byte> pairs(((last / 2) - (first / 2) + 1) * outputs);
    std::vector<float> factors(((last / kMxfp4BlockSize) - first_block + 1) *
                               outputs);
    SW_RETURN_IF_ERROR(codes.Read(first / 2 * outputs, pairs));
    SW_RETURN_IF_ERROR(ReadValues(scales, first_block * outputs, factors));
    for (int64_t row = first; row <= last; ++row) {
      const int64_t column = row == first ? offset % outputs : 0;
      const int64_t count = std::min(outputs - column, std::ssize(values));
      const std::byte* pair =
          &pairs[(((row / 2) - (first / 2)) * outputs) + column];
      const float* factor =
          &factors[(((row / kMxfp4BlockSize) - first_block) * outputs) +
                   column];
      const int shift = row % 2 == 0 ? 0 : 4;
      for (int64_t i = 0; i < count; ++i) {
        values[i] =
            factor[i] * kE2M1[std::to_integer<size_t>(pair[i] >> shift) % 16];
      }
      values = values.subspan(count);
    }
    return absl::OkStatus();
  }

  io::RawTensor codes;   // [count, inputs / 2, outputs]
  io::RawTensor scales;  // [count, inputs / 32, outputs]
};

FileTensor AsStored(const std::string& name, const io::RawTensor& raw) {
  FileTensor tensor{raw.file.path(), io::Unchanged(name, raw)};
  if (raw.type.AsFloat()) tensor.read = std::bind_front(ReadValues, raw);
  return tensor;
}

FileTensor AsWidened(const io::TensorSpec& spec, const io::RawTensor& codes,
                     const ValueReader& read) {
  const auto values = [read](std::string_view /*name*/, int64_t offset,
                             std::span<float> to) { return read(offset, to); };
  return {codes.file.path(), io::Encoded(spec, DType::kBF16, values), read};
}

absl::Status RefuseScales(const std::string& name, const io::RawTensor& codes,
                          const io::RawTensor& scales, std::string_view rule) {
  return Invalid(codes.file.path(), ": tensor ", io::Show(name), " is ",
                 codes.type.name, ToString(codes.shape), " and its scales are ",
                 scales.type.name, ToString(scales.shape), ", but ", rule);
}

absl::StatusOr<FileTensor> WidenFp8(const std::string& name,
                                    const io::RawTensor& codes,
                                    const io::RawTensor& scales,
                                    const Quantization& quantization) {
  const Shape& shape = codes.shape;
  if (shape.size() >= 2 && (scales.type.AsFloat() || IsExponent(scales.type))) {
    const int64_t rows = shape[shape.size() - 2];
    const int64_t columns = shape.back();
    Shape grid = shape;
    grid[shape.size() - 2] = CeilDiv(rows, quantization.block_rows);
    grid.back() = CeilDiv(columns, quantization.block_columns);
    if (scales.shape == grid) {
      return AsWidened({name, shape}, codes,
                       Fp8Matrices{codes, scales, quantization.block_rows,
                                   quantization.block_columns});
    }
    if (Elements(scales.shape) == Elements(shape) / rows / columns) {
      return AsWidened({name, shape}, codes,
                       Fp8Matrices{codes, scales, rows, columns});
    }
  }
  return RefuseScales(
      name, codes, scales,
      absl::StrCat("fp8 has a float for each matrix, or for each block of ",
                   quantization.block_rows, " by ", quantization.block_columns,
                   " (quantization_config.weight_block_size)"));
}

// The files have [count, outputs, inputs / 32, 16] and [count, outputs,
// inputs / 32], which is the transpose of the weights that they stand for.
absl::StatusOr<FileTensor> WidenMxfp4(const std::string& name,
                                      io::RawTensor blocks,
                                      const io::RawTensor& scales) {
  const Shape& grid = scales.shape;
  if (blocks.type.name != "U8" || !IsExponent(scales.type) ||
      !blocks.strides.empty() || grid.size() != 3 ||
      blocks.shape != Shape{grid[0], grid[1], grid[2], kMxfp4BlockSize / 2}) {
    return RefuseScales(name, blocks, scales,
                        "MXFP4 has U8[experts,outputs,blocks,16] and "
                        "U8[experts,outputs,blocks]");
  }
  blocks.shape = {grid[0], grid[1], grid[2] * kMxfp4BlockSize / 2};
  return AsWidened({name, {grid[0], grid[2] * kMxfp4BlockSize, grid[1]}},
                   blocks,
                   Mxfp4Matrices{blocks.Transposed(), scales.Transposed()});
}

absl::StatusOr<const io::RawTensor*> FindScales(const io::RawTensors& raw,
                                                const std::string& codes,
                                                const std::string& name) {
  if (const auto found = raw.find(name); found != raw.end())
    return &found->second;
  return Invalid(raw.at(codes).file.path(), ": tensor ", io::Show(codes),
                 " is quantized, and the weights lack its scales, ",
                 io::Show(name));
}

// Adds the names of the scales that it takes to `used`.
absl::StatusOr<FileTensor> Interpret(const io::RawTensors& raw,
                                     const std::string& name,
                                     const Quantization& quantization,
                                     std::vector<std::string>& used) {
  using Method = Quantization::Method;
  const io::RawTensor& tensor = raw.at(name);
  if (quantization.method == Method::kFp8 && IsFp8(tensor.type)) {
    // Activations are not quantized here, so their scales have no use.
    const std::string_view layer = absl::StripSuffix(name, "weight");
    used.push_back(
        absl::StrCat(layer, layer == name ? "_" : "", "activation_scale"));
    used.push_back(absl::StrCat(name, kFp8Scales));
    SW_ASSIGN_OR_RETURN(const auto* scales, FindScales(raw, name, used.back()));
    return WidenFp8(name, tensor, *scales, quantization);
  }
  if (quantization.method == Method::kMxfp4 && name.ends_with(kMxfp4Blocks)) {
    const std::string stem(absl::StripSuffix(name, kMxfp4Blocks));
    used.push_back(absl::StrCat(stem, kMxfp4Scales));
    SW_ASSIGN_OR_RETURN(const auto* scales, FindScales(raw, name, used.back()));
    return WidenMxfp4(stem, tensor, *scales);
  }
  return AsStored(name, tensor);
}

}  // namespace

absl::Status FileTensor::CheckFloats() const {
  if (read) return absl::OkStatus();
  return Invalid(path, ": tensor ", io::Show(stored.name), ": its dtype is ",
                 io::Show(stored.type.name),
                 ", and a weight must be F32, BF16 or F16, unless "
                 "quantization_config says how to read it");
}

absl::StatusOr<FileTensors> Dequantize(const io::RawTensors& raw,
                                       const Quantization& quantization) {
  FileTensors tensors;
  std::vector<std::string> scales;
  for (const auto& [stored_name, stored] : raw) {
    SW_ASSIGN_OR_RETURN(FileTensor tensor,
                        Interpret(raw, stored_name, quantization, scales));
    const std::string name = tensor.stored.name;
    if (!tensors.emplace(name, std::move(tensor)).second) {
      return Invalid(stored.file.path(), ": tensor ", io::Show(name),
                     " is stored both quantized and not");
    }
  }
  for (const std::string& name : scales) tensors.erase(name);
  return tensors;
}

}  // namespace shardwright::hf

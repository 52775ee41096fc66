#include "shardwright/models/hf/quantization.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "shardwright/io/json.h"
#include "shardwright/models/family/config_document.h"

namespace shardwright::hf {
namespace {

constexpr const char* kQuantizationField = "quantization_config";

void ReadBlockSize(const io::Json& size, ConfigDocument& fields,
                   Quantization& quantization) {
  if (size.is_null()) return;
  const auto side = [&](size_t axis) {
    return size.is_array() && size.size() == 2
               ? io::AsInteger(size[axis]).value_or(0)
               : 0;
  };
  if (side(0) < 1 || side(1) < 1) {
    fields.FailInside(kQuantizationField, ".weight_block_size", size,
                      "and must be two positive integers");
    return;
  }
  quantization.block_rows = side(0);
  quantization.block_columns = side(1);
}

}  // namespace

Quantization TakeQuantization(ConfigDocument& fields) {
  Quantization quantization;
  const io::Json& given = fields.Get(kQuantizationField);
  const io::Json& method = io::Member(given, "quant_method");
  if (method == "fp8") {
    quantization.method = Quantization::Method::kFp8;
    ReadBlockSize(io::Member(given, "weight_block_size"), fields, quantization);
  } else if (method == "mxfp4") {
    quantization.method = Quantization::Method::kMxfp4;
  } else if (!given.is_null()) {
    fields.Fail(kQuantizationField,
                absl::StrCat("whose quant_method is ", io::Show(method),
                             ", and only fp8 and mxfp4 can be loaded; start "
                             "from the model that it was quantized from"));
  }
  fields.Drop(kQuantizationField);
  return quantization;
}

}  // namespace shardwright::hf

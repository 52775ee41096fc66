#include "shardwright/models/hf/carried.h"

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <system_error>

#include "shardwright/base/status.h"
#include "shardwright/io/spool.h"

namespace shardwright::hf {

int64_t CarriedBytes(const Carried& tensors) {
  int64_t bytes = 0;
  for (const io::EncodedTensor& tensor : tensors) bytes += tensor.bytes();
  return bytes;
}

absl::Status CopyToScratch(Carried& tensors) {
  const auto copy = std::make_shared<io::Spool>();
  for (io::EncodedTensor& tensor : tensors) {
    const int64_t start = copy->size();
    SW_RETURN_IF_ERROR(tensor.AppendTo([&](std::string_view bytes) {
      return copy->Append(std::as_bytes(std::span(bytes)));
    }));
    tensor.read = [copy, start, size = tensor.type.bytes](
                      int64_t offset, std::span<std::byte> bytes) {
      return copy->Read(start + (offset * size), bytes);
    };
  }
  return absl::OkStatus();
}

absl::StatusOr<Carried> OpenCarried(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kCarriedFile;
  Carried tensors;
  if (std::error_code error; !std::filesystem::exists(path, error))
    return tensors;
  SW_ASSIGN_OR_RETURN(const io::RawTensors raw, io::OpenRawSafetensors(path));
  for (const auto& [name, tensor] : raw)
    tensors.push_back(io::Unchanged(name, tensor));
  return tensors;
}

}  // namespace shardwright::hf

#include "shardwright/engine/checkpoint/manifest.h"

#include <algorithm>
#include <optional>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"

namespace shardwright::checkpoint {
namespace {

using io::Json;

constexpr std::string_view kFormat = "shardwright-checkpoint";
constexpr std::string_view kChecksum = "crc32c";
constexpr std::string_view kScaler = "dynamic_loss_scale";

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// Of the content and not the text, so it outlives a change of line endings.
uint32_t Checksum(const Json& json) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(Dump(json, -1)));
}

ParameterParts PartsFromJson(const Json& json) {
  ParameterParts parts{RankGroup::Parse(json.at("axis").get<std::string>())
                           .value_or(RankGroup()),
                       json.at("runs")};
  if (json.contains("owner")) parts.owner = json.at("owner").get<int>();
  return parts;
}

Json PartsToJson(const ParameterParts& parts) {
  Json json = {{"axis", Name(parts.group)}, {"runs", parts.runs}};
  if (parts.owner) json["owner"] = *parts.owner;
  return json;
}

// Throws where a member is missing or has another type.
Manifest FromJson(const Json& json) {
  const Json& layout = json.at("layout");
  Manifest manifest{.counts = {json.at("steps"), json.at("updates"),
                               json.at("skipped_in_a_row")},
                    .order = {layout.at("ranks"), layout.at("threads"),
                              layout.at("micro_batch")},
                    .metadata = json.at("metadata")};
  if (json.contains(kScaler)) {
    manifest.counts.loss_scale = {json.at("loss_scale"),
                                  json.at(kScaler).at("hysteresis"),
                                  json.at(kScaler).at("clean_steps")};
  }
  manifest.order.chose_replicas = json.value("chose_replicas", false);
  if (layout.contains("parallel")) {
    const Json& degrees = layout.at("parallel");
    manifest.order.degrees = {degrees.at("replicate"), degrees.at("expert"),
                              degrees.at("context"), degrees.at("tensor")};
  }
  for (const Json& parameter : json.at("parameters")) {
    manifest.parameters.push_back(
        {parameter.at("name"), parameter.at("shape"), parameter.at("slots")});
    if (parameter.contains("parts")) {
      manifest.parts[manifest.parameters.back().name] =
          PartsFromJson(parameter.at("parts"));
    }
    if (parameter.at("reduced_once").get<bool>()) {
      manifest.order.reduced_once.insert(manifest.parameters.back().name);
    }
  }
  for (const Json& file : json.at("files")) {
    manifest.files.push_back(
        {file.at("name"), file.at("bytes"), file.at(kChecksum)});
  }
  return manifest;
}

bool IsMesh(const Mesh& mesh) {
  int left = mesh.ranks;
  const auto& [replicate, expert, context, tensor] = mesh.degrees;
  for (const int degree : {replicate, expert, context, tensor}) {
    if (degree < 1 || left % degree != 0) return false;
    left /= degree;
  }
  return true;
}

bool Divides(const ParameterParts& parts, const Mesh& mesh, int64_t elements) {
  const int size = mesh.Size(parts.group);
  if (parts.group != RankGroup{MeshAxis::kTensor} &&
      parts.group != RankGroup{MeshAxis::kExpert})
    return false;
  if (parts.owner)
    return parts.runs == 1 && *parts.owner >= 0 && *parts.owner < size;
  return parts.runs >= 1 && elements % size == 0 &&
         elements / size % parts.runs == 0;
}

// A matching checksum rules out damage, but not a faulty writer.
absl::Status CheckRanges(const Manifest& manifest) {
  const auto& [steps, updates, skipped, dynamic] = manifest.counts;
  const nn::LossScale::State scaler = dynamic.value_or(nn::LossScale::State());
  const SumOrder& order = manifest.order;
  if (updates < 0 || updates > steps || skipped < 0 || order.ranks < 1 ||
      order.ranks > kMaxRanks || order.threads < 1 || order.micro_batch < 1 ||
      order.micro_batch > kMaxBatch || scaler.scale <= 0 ||
      scaler.scale > nn::LossScale::kMax || scaler.hysteresis < 1 ||
      scaler.clean_steps < 0 || scaler.clean_steps > steps ||
      !IsMesh(order.mesh())) {
    return Invalid("a count is out of range");
  }
  for (const ParameterState& parameter : manifest.parameters) {
    SW_RETURN_IF_ERROR(CheckShape(parameter.shape));
    const auto parts = manifest.parts.find(parameter.name);
    if (parts == manifest.parts.end()) continue;
    for (const std::string& slot : parameter.slots) {
      if (!Divides(parts->second, order.mesh(),
                   SlotSize(parameter.shape, slot)))
        return Invalid("the parts of '", parameter.name, "' do not fit it");
    }
  }
  for (const FileRecord& file : manifest.files) {
    if (file.name.find('/') != std::string::npos) {
      return Invalid("it names a file in another folder");
    }
  }
  return absl::OkStatus();
}

}  // namespace

void FileRecord::Add(std::string_view more) {
  bytes += std::ssize(more);
  crc32c =
      static_cast<uint32_t>(absl::ExtendCrc32c(absl::crc32c_t{crc32c}, more));
}

std::string ToJson(const Manifest& manifest) {
  const SumOrder& order = manifest.order;
  const std::optional<nn::LossScale::State>& scaler =
      manifest.counts.loss_scale;
  Json json = {{"format", kFormat},
               {"version", order.mesh().is_flat() ? 1 : kFormatVersion},
               {"steps", manifest.counts.steps},
               {"updates", manifest.counts.updates},
               {"skipped_in_a_row", manifest.counts.skipped_in_a_row},
               {"loss_scale", scaler ? scaler->scale : 1.0},
               {"layout",
                {{"ranks", order.ranks},
                 {"threads", order.threads},
                 {"micro_batch", order.micro_batch}}},
               {"metadata", manifest.metadata}};
  if (scaler) {
    json[kScaler] = {{"hysteresis", scaler->hysteresis},
                     {"clean_steps", scaler->clean_steps}};
  }
  if (const Degrees& d = order.degrees; !order.mesh().is_flat()) {
    json["layout"]["parallel"] = {{"replicate", d.replicate},
                                  {"expert", d.expert},
                                  {"context", d.context},
                                  {"tensor", d.tensor}};
  }
  if (order.chose_replicas) json["chose_replicas"] = true;
  for (const auto& [name, shape, slots] : manifest.parameters) {
    json["parameters"].push_back(
        {{"name", name},
         {"shape", shape},
         {"slots", slots},
         {"reduced_once", order.reduced_once.contains(name)}});
    if (const auto parts = manifest.parts.find(name);
        parts != manifest.parts.end())
      json["parameters"].back()["parts"] = PartsToJson(parts->second);
  }
  for (const auto& [name, bytes, crc32c] : manifest.files) {
    json["files"].push_back(
        {{"name", name}, {"bytes", bytes}, {kChecksum, crc32c}});
  }
  json[kChecksum] = Checksum(json);
  return Dump(json, 1) + "\n";
}

absl::StatusOr<Manifest> ParseManifest(std::string_view text) {
  absl::StatusOr<Json> json = io::ParseJson(text);
  if (!json.ok()) return absl::DataLossError(json.status().message());
  const std::optional<int64_t> version =
      io::AsInteger(io::Member(*json, "version"));
  if (io::Member(*json, "format") != kFormat || version < 1) {
    return absl::DataLossError("it is not a checkpoint's manifest");
  }
  // The version is checked first, as a later one may have another checksum.
  if (version > kFormatVersion) {
    return Invalid("it has format version ", version.value_or(0),
                   ", and this program reads up to version ", kFormatVersion,
                   "; use a newer Shardwright");
  }
  const std::optional<int64_t> checksum =
      io::AsInteger(io::Member(*json, kChecksum));
  json->erase(kChecksum);
  if (checksum != Checksum(*json)) {
    return absl::DataLossError("it does not match its checksum");
  }
  try {
    Manifest manifest = FromJson(*json);
    const absl::Status status = CheckRanges(manifest);
    if (status.ok()) return manifest;
    return absl::DataLossError(status.message());
  } catch (const Json::exception& error) {
    return absl::DataLossError(error.what());
  }
}

std::string ShardFile(int rank) {
  return absl::StrFormat("rank-%05d.safetensors", rank);
}

std::string TensorName(std::string_view parameter, std::string_view slot) {
  return absl::StrCat(parameter, "/", slot);
}

ParameterLayout Manifest::LayoutOf(const ParameterState& parameter,
                                   std::string_view slot) const {
  const auto found = parts.find(parameter.name);
  return {order.mesh(), SlotSize(parameter.shape, slot),
          found == parts.end() ? ParameterParts() : found->second};
}

}  // namespace shardwright::checkpoint

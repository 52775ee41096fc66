#include "shardwright/app/config/profile.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/app/config/document.h"
#include "shardwright/app/config/tree.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/engine/schema/values.h"
#include "shardwright/planner/gpu_profiles.h"

namespace shardwright {
namespace {

// This maps each key to the place where it was given.
using Origins = std::map<std::string, std::string, std::less<>>;

constexpr const char* kBase = "base";
// The keys that may be left out even with no base.
constexpr const char* kArchitecture = "architecture";
constexpr const char* kHostMemoryRate = "host_memory_rate";
// The keys that only a tuned profile has.
constexpr const char* kCard = "card";
constexpr const char* kKernels = "kernels";

// A key, bound to a member of one profile.
struct Field {
  std::string name;
  std::string_view meaning;
  std::function<absl::Status(const config::Node&)> read;
  std::string written;
};

template <typename T>
Field Bind(const char* name, T& member, const config::Codec<T>& codec,
           std::string_view meaning) {
  return {name, meaning,
          [&member, codec](const config::Node& node) -> absl::Status {
            SW_ASSIGN_OR_RETURN(member, codec.read(node));
            return absl::OkStatus();
          },
          codec.write(member)};
}

using TunedKernels = std::map<std::string, TunedKernel>;

absl::Status ReadTunedKernel(const config::Node& item, TunedKernels& all) {
  std::string call;
  TunedKernel tuned{.flops = 0};
  const auto word = config::Word();
  const std::vector<Field> fields = {
      Bind("call", call, word, ""), Bind("kernel", tuned.kernel, word, ""),
      Bind("algorithm", tuned.algorithm, word, ""),
      Bind("flops", tuned.flops, config::PositiveReal(), "")};
  const auto faulty = [&](const auto&... fault) {
    return Invalid("has an item at line ", item.line, " ", fault...);
  };
  for (const config::Node& member : item.children) {
    const auto field = std::ranges::find(fields, member.key, &Field::name);
    if (field == fields.end()) {
      return faulty("with the unknown key '", member.key,
                    "'; an item has call, kernel, algorithm and flops");
    }
    if (const absl::Status status = field->read(member); !status.ok())
      return faulty("whose ", member.key, " ", status.message());
  }
  if (call.empty() || tuned.kernel.empty() || tuned.flops == 0)
    return faulty("that lacks call, kernel or flops");
  if (all.emplace(call, tuned).second) return absl::OkStatus();
  return faulty("that repeats the call '", call, "'");
}

// It is written as a block, with a line for each call.
config::Codec<TunedKernels> TunedKernelList() {
  return {[](const config::Node& node) -> absl::StatusOr<TunedKernels> {
            TunedKernels all;
            if (config::IsNothing(node)) return all;
            if (node.kind != config::Node::Kind::kList)
              return Mismatch(node, "a list, as `calibrate CONFIG` writes it");
            for (const config::Node& item : node.children)
              SW_RETURN_IF_ERROR(ReadTunedKernel(item, all));
            return all;
          },
          [](const TunedKernels& all) {
            std::string text;
            for (const auto& [call, tuned] : all) {
              absl::StrAppend(&text, "  - {call: ", config::Quote(call),
                              ", kernel: ", config::Quote(tuned.kernel));
              if (!tuned.algorithm.empty()) {
                absl::StrAppend(
                    &text, ", algorithm: ", config::Quote(tuned.algorithm));
              }
              absl::StrAppend(
                  &text, ", flops: ", config::Real().write(tuned.flops), "}\n");
            }
            return text;
          }};
}

std::vector<Field> FieldsOf(MachineProfile& p) {
  const auto real = config::Real();
  const auto size = config::Size();
  const auto rate = config::Rate();
  return {
      Bind("device", p.device, config::DeviceName(), "cpu or cuda."),
      Bind(kArchitecture, p.architecture, config::Integer<int>(),
           "The GPUs' compute capability, as in 89 for 8.9."),
      Bind("processors", p.processors, config::Integer<int>(),
           "GPUs, or CPU cores, in one node."),
      Bind("device_bytes", p.device_bytes, size,
           "Of one GPU, or for all of a node's CPU ranks."),
      Bind("host_bytes", p.host_bytes, size, "Of one node."),
      Bind("reserved_bytes", p.reserved_bytes, size,
           "Of each GPU, for the driver."),
      Bind("fp32_flops", p.fp32_flops, real,
           "Operations a second, per processor."),
      Bind("bf16_flops", p.bf16_flops, real,
           "Operations a second, per processor."),
      Bind("memory_rate", p.memory_rate, rate,
           "Bytes a second, per processor."),
      Bind("launch_seconds", p.launch_seconds, real,
           "What any op costs, however small."),
      Bind("inside_node.latency", p.inside_node.latency, real,
           "Seconds a collective."),
      Bind("inside_node.rate", p.inside_node.rate, rate,
           "Bytes of whole tensors a second."),
      Bind("between_nodes.latency", p.between_nodes.latency, real,
           "Seconds a collective."),
      Bind("between_nodes.rate", p.between_nodes.rate, rate,
           "Bytes of whole tensors a second."),
      Bind("host_rate", p.host_rate, rate,
           "Bytes a second between a device and its host."),
      Bind("disk_rate", p.disk_rate, rate,
           "Bytes a second between a node and its disk."),
      Bind(kHostMemoryRate, p.host_memory_rate, rate,
           "Bytes a second, for all of a host's cores together."),
      Bind(kCard, p.card, config::Word(), "What the kernels were timed on."),
      Bind(kKernels, p.kernels, TunedKernelList(),
           "The fastest for each call, and its operations a second."),
  };
}

absl::Status UnknownKey(const config::Node& node, const std::string& name,
                        const std::vector<Field>& fields) {
  std::vector<std::string> names(fields.size());
  std::ranges::transform(fields, names.begin(), &Field::name);
  names.emplace_back(kBase);
  const std::string near = DidYouMean(name, names);
  return Invalid(
      node.Origin(), ": unknown key '", name, "'",
      near.empty() ? "; a profile has " + absl::StrJoin(names, ", ") : near);
}

absl::Status ReadFields(const config::Node& map, const std::string& prefix,
                        const std::vector<Field>& fields, Origins& origins) {
  for (const config::Node& node : map.children) {
    const std::string name = prefix + node.key;
    if (name.starts_with(config::kAnchorPrefix) || name == kBase) continue;
    const auto field = std::ranges::find_if(fields, [&](const Field& f) {
      return f.name == name || f.name.starts_with(name + ".");
    });
    if (field == fields.end()) return UnknownKey(node, name, fields);
    if (field->name == name) {
      SW_RETURN_IF_ERROR(WithKeyName(node, name, field->read(node)));
      origins[name] = node.Origin();
    } else if (node.kind == config::Node::Kind::kMap) {
      SW_RETURN_IF_ERROR(ReadFields(node, name + ".", fields, origins));
    } else {
      return WithKeyName(node, name,
                         Mismatch(node, "a section with latency and rate"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<MachineProfile> ReadBase(const config::Node& node) {
  for (const std::string& name : GpuProfileNames()) {
    if (config::Is(node, name)) return *FindGpuProfile(name);
  }
  return WithKeyName(
      node, kBase,
      Mismatch(node, absl::StrCat("one of ",
                                  absl::StrJoin(GpuProfileNames(), ", "))));
}

// Fills in what a profile with no base may leave out, and refuses other gaps.
absl::Status Complete(const std::vector<Field>& fields, Origins& origins,
                      MachineProfile& profile) {
  const bool on_cpu = profile.device == DeviceKind::kCpu;
  if (origins.emplace(kHostMemoryRate, profile.name).second) {
    profile.host_memory_rate = on_cpu ? profile.memory_rate * profile.processors
                                      : H100Profile().host_memory_rate;
  }
  if (origins.emplace(kArchitecture, profile.name).second && !on_cpu) {
    profile.architecture = H100Profile().architecture;
  }
  std::vector<std::string> missing;
  for (const Field& field : fields) {
    if (field.name == kCard || field.name == kKernels) continue;
    if (!origins.contains(field.name)) missing.push_back(field.name);
  }
  if (missing.empty()) return absl::OkStatus();
  return Invalid(profile.name, ": the profile lacks ",
                 absl::StrJoin(missing, ", "),
                 "; `shardwright calibrate` writes a whole one, and `base: "
                 "h100` takes the rest from a built-in one");
}

}  // namespace

absl::StatusOr<MachineProfile> LoadProfile(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const config::Node root,
                      config::ReadDocument(path, path));
  if (root.kind != config::Node::Kind::kMap) {
    return WithKeyName(root, "the profile",
                       Mismatch(root, "lines such as 'processors: 8'"));
  }
  MachineProfile profile;
  const auto base = std::ranges::find(root.children, kBase, &config::Node::key);
  if (base != root.children.end()) {
    SW_ASSIGN_OR_RETURN(profile, ReadBase(*base));
  }
  profile.name = path;
  const std::vector<Field> fields = FieldsOf(profile);
  Origins origins;
  SW_RETURN_IF_ERROR(ReadFields(root, "", fields, origins));
  if (base == root.children.end()) {
    SW_RETURN_IF_ERROR(Complete(fields, origins, profile));
  } else if (profile.device != DeviceKind::kCuda) {
    return Invalid(origins.at("device"),
                   ": device is cpu, and the base describes GPUs");
  }
  if (const absl::Status status = CheckProfile(profile); !status.ok()) {
    const std::string_view message = status.message();
    const auto origin = origins.find(message.substr(0, message.find(' ')));
    return WithContext(status, origin == origins.end() ? path : origin->second);
  }
  return profile;
}

std::string ToYaml(const MachineProfile& profile,
                   const std::map<std::string, std::string>& notes) {
  // Comments start at this column, if the value leaves room.
  constexpr int kColumn = 28;
  MachineProfile copy = profile;
  config::DocumentWriter writer;
  std::string kernels;
  for (const Field& field : FieldsOf(copy)) {
    if (field.name == kArchitecture && profile.architecture == 0) continue;
    if (field.name == kCard && profile.card.empty()) continue;
    if (field.name == kKernels) {
      if (profile.kernels.empty()) continue;
      kernels =
          absl::StrCat(kKernels, ":  # ", field.meaning, "\n", field.written);
      continue;
    }
    const size_t dot = field.name.find('.');
    const size_t used = dot == std::string::npos ? field.name.size()
                                                 : field.name.size() - dot + 1;
    const auto note = notes.find(field.name);
    writer.Add(
        field.name,
        absl::StrFormat("%-*s  # %s", kColumn - static_cast<int>(used),
                        field.written,
                        note == notes.end() ? field.meaning : note->second));
  }
  return writer.text() + kernels;
}

}  // namespace shardwright

#include "shardwright/runtime/arenas.h"

#include <algorithm>

#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"
#include "shardwright/runtime/cpu/cpu_device.h"
#include "shardwright/runtime/disk_arena.h"
#include "shardwright/runtime/pacer.h"

namespace shardwright {

Arenas::Arenas(Options options) : options_(std::move(options)) {}
Arenas::~Arenas() = default;

absl::StatusOr<std::unique_ptr<Arenas>> Arenas::Create(Device& device,
                                                       const Options& options) {
  std::unique_ptr<Arenas> arenas(new Arenas(options));
  const TierBytes& bytes = options.bytes;
  SW_ASSIGN_OR_RETURN(arenas->device_,
                      device.Allocate(bytes.device, MemoryKind::kDevice));
  if (bytes.host > 0) {
    SW_ASSIGN_OR_RETURN(arenas->host_,
                        device.Allocate(bytes.host, MemoryKind::kHost));
  }
  if (bytes.disk > 0) {
    SW_ASSIGN_OR_RETURN(
        arenas->disk_,
        DiskArena::Create(device, options.disk_folder, bytes.disk));
  }
  if (options.host_rate || options.disk_rate) {
    for (const StreamId direction : {StreamId::kUpload, StreamId::kDownload,
                                     StreamId::kRead, StreamId::kWrite}) {
      SW_ASSIGN_OR_RETURN(arenas->links_[direction], Pacer::Create(device));
    }
  }
  return arenas;
}

std::span<std::byte> Arenas::At(Range range) const {
  const Memory& arena = range.tier == Tier::kHost ? host_ : device_;
  return {arena.get() + range.offset, static_cast<size_t>(range.bytes)};
}

std::optional<double> Arenas::RateOf(Tier from, Tier to) const {
  const auto touches = [&](Tier tier) { return from == tier || to == tier; };
  const auto host = touches(Tier::kDevice) ? options_.host_rate : std::nullopt;
  const auto disk = touches(Tier::kDisk) ? options_.disk_rate : std::nullopt;
  if (host && disk) return std::min(*host, *disk);
  return host ? host : disk;
}

absl::Status Arenas::Move(Range to, Range from, Stream& stream) {
  const std::optional<double> rate = RateOf(from.tier, to.tier);
  if (!rate) return Queue(to, from, stream);
  Pacer& link = *links_.at(Route{from.tier, to.tier}.stream());
  return link.Pace(stream, from.bytes, *rate,
                   [&] { return Queue(to, from, stream); });
}

absl::Status Arenas::Queue(Range to, Range from, Stream& stream) const {
  if (from.tier != Tier::kDisk && to.tier != Tier::kDisk) {
    return stream.Copy(At(to).data(), At(from).data(), from.bytes);
  }
  cpu::CpuStream& thread = cpu::CpuStream::From(stream);
  if (to.tier == Tier::kDevice) {
    return disk_->QueueRead(from.offset, At(to), thread);
  }
  if (from.tier == Tier::kDevice) {
    return disk_->QueueWrite(to.offset, At(from), thread);
  }
  // CUDA would make a copy from host to host on the launching thread.
  thread.Enqueue([this, to, from](cpu::ThreadPool& /*pool*/) {
    return to.tier == Tier::kHost ? disk_->Read(from.offset, At(to))
                                  : disk_->Write(to.offset, At(from));
  });
  return absl::OkStatus();
}

absl::Status Arenas::CheckIntact() const {
  return disk_ ? disk_->CheckIntact() : absl::OkStatus();
}

absl::Status Arenas::Read(Range from, void* to, Stream& stream) const {
  if (from.tier == Tier::kDisk) {
    SW_RETURN_IF_ERROR(disk_->Read(
        from.offset,
        {static_cast<std::byte*>(to), static_cast<size_t>(from.bytes)}));
    return CheckIntact();
  }
  SW_RETURN_IF_ERROR(stream.Copy(to, At(from).data(), from.bytes));
  return stream.Synchronize();
}

absl::Status Arenas::Write(Range to, const void* from, Stream& stream) const {
  if (to.tier == Tier::kDisk) {
    return disk_->Write(to.offset, {static_cast<const std::byte*>(from),
                                    static_cast<size_t>(to.bytes)});
  }
  SW_RETURN_IF_ERROR(stream.Copy(At(to).data(), from, to.bytes));
  return stream.Synchronize();
}

}  // namespace shardwright

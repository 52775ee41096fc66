#include "shardwright/runtime/disk_arena.h"

#include <algorithm>
#include <cstring>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"

namespace shardwright {

absl::StatusOr<std::unique_ptr<DiskArena>> DiskArena::Create(
    Device& device, const std::string& folder, int64_t bytes) {
  std::unique_ptr<DiskArena> arena(new DiskArena);
  SW_ASSIGN_OR_RETURN(arena->file_, ScratchFile::Create(folder, bytes));
  arena->buffer_bytes_ = DiskBufferBytes(bytes);
  SW_ASSIGN_OR_RETURN(
      arena->buffers_,
      device.Allocate((kDiskBuffers * arena->buffer_bytes_) + kDiskAlignment,
                      MemoryKind::kHost));
  std::byte* next = arena->buffers_.get();
  next += -reinterpret_cast<uintptr_t>(next) % kDiskAlignment;
  for (Lane* lane : {&arena->reads_, &arena->writes_}) {
    SW_ASSIGN_OR_RETURN(lane->copies,
                        device.CreateStream(StreamKind::kTransfer));
    for (Stage& stage : lane->stages) {
      stage.data = next;
      next += arena->buffer_bytes_;
      SW_ASSIGN_OR_RETURN(stage.filled, device.CreateEvent());
      SW_ASSIGN_OR_RETURN(stage.emptied, device.CreateEvent());
    }
  }
  return arena;
}

std::span<std::byte> DiskArena::Piece::blocks() const {
  return {stage->data,
          static_cast<size_t>(RoundUp(skip + bytes, kDiskAlignment))};
}

std::vector<DiskArena::Piece> DiskArena::Cut(const Lane& lane, int64_t offset,
                                             size_t bytes) const {
  const auto total = static_cast<int64_t>(bytes);
  std::vector<Piece> pieces;
  for (int64_t done = 0; done < total; done += pieces.back().bytes) {
    const int64_t skip = (offset + done) % kDiskAlignment;
    pieces.push_back({.stage = &lane.stages[pieces.size() % lane.stages.size()],
                      .block_offset = offset + done - skip,
                      .skip = skip,
                      .done = done,
                      .bytes = std::min(buffer_bytes_ - skip, total - done)});
  }
  return pieces;
}

absl::Status DiskArena::Load(const Piece& piece) const {
  return file_->Read(piece.block_offset, piece.blocks());
}

absl::Status DiskArena::Store(const Piece& piece) const {
  if (piece.skip != 0) return Internal("a write begins inside a disk block");
  std::ranges::fill(piece.blocks().subspan(piece.bytes), std::byte{0});
  return file_->Write(piece.block_offset, piece.blocks());
}

absl::Status DiskArena::Read(int64_t offset, std::span<std::byte> to) const {
  for (const Piece& piece : Cut(reads_, offset, to.size())) {
    SW_RETURN_IF_ERROR(Load(piece));
    std::memcpy(&to[piece.done], piece.data(), piece.bytes);
  }
  return absl::OkStatus();
}

absl::Status DiskArena::Write(int64_t offset,
                              std::span<const std::byte> from) const {
  for (const Piece& piece : Cut(writes_, offset, from.size())) {
    std::memcpy(piece.data(), &from[piece.done], piece.bytes);
    SW_RETURN_IF_ERROR(Store(piece));
  }
  return absl::OkStatus();
}

absl::Status DiskArena::QueueRead(int64_t offset, std::span<std::byte> to,
                                  cpu::CpuStream& disk) const {
  Stream& copies = *reads_.copies;
  const std::vector<Piece> pieces = Cut(reads_, offset, to.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Piece& piece = pieces[i];
    if (i >= reads_.stages.size()) {
      SW_RETURN_IF_ERROR(disk.Wait(*piece.stage->emptied));
    }
    disk.Enqueue(
        [this, piece](cpu::ThreadPool& /*pool*/) { return Load(piece); });
    SW_RETURN_IF_ERROR(disk.Record(*piece.stage->filled));
    SW_RETURN_IF_ERROR(copies.Wait(*piece.stage->filled));
    SW_RETURN_IF_ERROR(copies.Copy(&to[piece.done], piece.data(), piece.bytes));
    SW_RETURN_IF_ERROR(copies.Record(*piece.stage->emptied));
  }
  if (pieces.empty()) return absl::OkStatus();
  return disk.Wait(*pieces.back().stage->emptied);
}

absl::Status DiskArena::QueueWrite(int64_t offset,
                                   std::span<const std::byte> from,
                                   cpu::CpuStream& disk) const {
  Stream& copies = *writes_.copies;
  // The copies must also follow whatever `disk` has been told to wait for.
  SW_RETURN_IF_ERROR(disk.Record(*writes_.stages.front().emptied));
  for (const Piece& piece : Cut(writes_, offset, from.size())) {
    SW_RETURN_IF_ERROR(copies.Wait(*piece.stage->emptied));
    SW_RETURN_IF_ERROR(
        copies.Copy(piece.data(), &from[piece.done], piece.bytes));
    SW_RETURN_IF_ERROR(copies.Record(*piece.stage->filled));
    SW_RETURN_IF_ERROR(disk.Wait(*piece.stage->filled));
    disk.Enqueue(
        [this, piece](cpu::ThreadPool& /*pool*/) { return Store(piece); });
    SW_RETURN_IF_ERROR(disk.Record(*piece.stage->emptied));
  }
  return absl::OkStatus();
}

}  // namespace shardwright

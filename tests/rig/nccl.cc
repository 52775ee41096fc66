// Stand-ins for the functions of NCCL that the project calls: non-blocking
// communicators, used in groups. A call leaves its communicator in progress,
// and its work reaches the stream only once ncclCommGetAsyncError has said so.

#include <nccl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "shardwright/ir/dtype.h"
#include "shardwright/tests/rig/machine.h"

namespace shardwright::rig {
namespace {

enum class Kind : uint8_t { kAllGather, kReduceScatter, kAllReduce, kMessages };

// One side of a transfer between two ranks.
struct Message {
  int peer;
  const void* from;  // Null for one that is received.
  void* to;
  size_t bytes;
};

// One rank's call, or all the sends and receives of its group. `count` is as
// NCCL's functions take it.
struct Request {
  Kind kind;
  const void* from;
  void* to;
  size_t count;
  ncclDataType_t type;
  std::shared_ptr<Queue> queue;
  Mark start;
  std::vector<Message> messages;

  size_t bytes() const {
    if (type == ncclUint8) return count;
    return count * (type == ncclBfloat16 || type == ncclFloat16 ? 2 : 4);
  }
};

struct Clique {
  std::vector<std::optional<int>> gpus;  // By rank, once it has joined.
  std::vector<std::deque<Request>> requests;
  int64_t finished = 0;  // Collectives, which leave `requests`.
  bool mismatched = false;
  std::vector<size_t> window_bytes;  // In the order of registration.
};

template <typename T, DType kNarrow = DType::kBF16>
void AddTo(std::vector<std::byte>& sum, const void* term) {
  for (size_t i = 0; i < sum.size() / sizeof(T); ++i) {
    T& total = reinterpret_cast<T*>(sum.data())[i];
    const T value = static_cast<const T*>(term)[i];
    if constexpr (sizeof(T) == 2) {
      total = Narrow(kNarrow, Widen(kNarrow, total) + Widen(kNarrow, value));
    } else {
      total += value;
    }
  }
}

// Carries out the request at the front of every rank's list.
void Exchange(const Clique& clique) {
  const int ranks = static_cast<int>(clique.requests.size());
  const Request& any = clique.requests[0].front();
  const size_t bytes = any.bytes();
  std::vector<std::byte> whole(any.kind == Kind::kAllReduce ? bytes
                                                            : bytes * ranks);
  Machine::Get().ExposeAll();
  // NCCL promises no order of summation, so this is not rank order.
  for (int rank = ranks - 1; rank >= 0; --rank) {
    const void* from = clique.requests[rank].front().from;
    if (any.kind == Kind::kAllGather) {
      std::memcpy(&whole[rank * bytes], from, bytes);
    } else if (any.type == ncclBfloat16) {
      AddTo<uint16_t>(whole, from);
    } else if (any.type == ncclFloat16) {
      AddTo<uint16_t, DType::kF16>(whole, from);
    } else {
      (any.type == ncclInt32 ? AddTo<int32_t> : AddTo<float>)(whole, from);
    }
  }
  for (int rank = 0; rank < ranks; ++rank) {
    void* to = clique.requests[rank].front().to;
    if (any.kind == Kind::kReduceScatter) {
      std::memcpy(to, &whole[rank * bytes], bytes);
    } else {
      std::memcpy(to, whole.data(), whole.size());
    }
  }
}

// The messages of `rank` to `peer`, or from it, in the order of the calls.
std::vector<Message> Between(const Clique& clique, int rank, int peer,
                             bool sent) {
  std::vector<Message> messages = clique.requests[rank].front().messages;
  std::erase_if(messages, [&](const Message& message) {
    return message.peer != peer || (message.from != nullptr) != sent;
  });
  return messages;
}

// Carries out sends and receives, and says whether each had its counterpart.
bool Deliver(const Clique& clique) {
  const int ranks = static_cast<int>(clique.requests.size());
  Machine::Get().ExposeAll();
  for (int sender = 0; sender < ranks; ++sender) {
    for (int receiver = 0; receiver < ranks; ++receiver) {
      const auto sends = Between(clique, sender, receiver, /*sent=*/true);
      const auto receives = Between(clique, receiver, sender, /*sent=*/false);
      if (!std::ranges::equal(sends, receives, {}, &Message::bytes,
                              &Message::bytes)) {
        return false;
      }
      for (size_t i = 0; i < sends.size(); ++i) {
        std::memcpy(receives[i].to, sends[i].from, sends[i].bytes);
      }
    }
  }
  return true;
}

// Finishes collectives, in order, up to number `last`. Each needs every rank's
// stream to have come to it.
bool Advance(Clique& clique, int64_t last) {
  while (clique.finished <= last) {
    if (Machine::Get().options.network_down || clique.mismatched) return false;
    for (size_t rank = 0; rank < clique.requests.size(); ++rank) {
      const std::deque<Request>& requests = clique.requests[rank];
      if (requests.empty() || !Machine::Reach(Mark(requests.front().start))) {
        return false;
      }
      const Request& own = requests.front();
      const Request& first = clique.requests[0].front();
      if (own.kind != first.kind || own.count != first.count ||
          own.type != first.type) {
        clique.mismatched = Refuse(true, "ranks made different collectives");
        return false;
      }
    }
    if (clique.requests[0].front().kind != Kind::kMessages) {
      Exchange(clique);
    } else if (!Deliver(clique)) {
      clique.mismatched = Refuse(true, "a send and its receive do not match");
      return false;
    }
    for (std::deque<Request>& requests : clique.requests) requests.pop_front();
    ++clique.finished;
  }
  return true;
}

struct Member {
  std::shared_ptr<Clique> clique;
  int rank;
  int gpu;
  bool in_progress = true;
  bool polled = false;
  bool aborted = false;
  std::vector<Request> pending;
  int64_t launched = 0;
  size_t registered = 0;
  std::set<const void*> windows;
};

std::map<int64_t, std::shared_ptr<Clique>> cliques;  // By unique id.
std::map<ncclComm_t, std::shared_ptr<Member>> members;
std::set<const void*> shareable;  // From ncclMemAlloc.
thread_local int group_depth = 0;
thread_local std::vector<std::shared_ptr<Member>> group_members;

std::shared_ptr<Member> Find(ncclComm_t comm) {
  const auto found = members.find(comm);
  return found == members.end() ? nullptr : found->second;
}

// Whether another communicator has unfinished work on the member's GPU.
bool Overlaps(const Member& member) {
  return std::ranges::any_of(members, [&](const auto& entry) {
    const Member& other = *entry.second;
    return other.gpu == member.gpu && other.clique != member.clique &&
           other.launched > other.clique->finished;
  });
}

ncclResult_t Post(Request request, ncclRedOp_t op, ncclComm_t comm,
                  cudaStream_t stream) {
  const Call call;
  const Machine& machine = Machine::Get();
  const std::shared_ptr<Member> member = Find(comm);
  if (member == nullptr || member->in_progress) {
    return Refuse(ncclInvalidUsage, "a communicator is aborted or in progress");
  }
  if (group_depth == 0 || op != ncclSum ||
      (request.type != ncclFloat32 && request.type != ncclBfloat16 &&
       request.type != ncclFloat16 && request.type != ncclInt32 &&
       (request.type != ncclUint8 || request.kind != Kind::kAllGather))) {
    return Refuse(ncclInvalidArgument, "this use of NCCL is not emulated");
  }
  if (const char* order = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
      Overlaps(*member) && (order == nullptr || *order != '1')) {
    return Refuse(ncclInvalidUsage, "two communicators overlap in no order");
  }
  const size_t ranks = member->clique->gpus.size();
  const size_t from_bytes =
      request.bytes() * (request.kind == Kind::kReduceScatter ? ranks : 1);
  const size_t to_bytes =
      request.bytes() * (request.kind == Kind::kAllGather ? ranks : 1);
  request.queue = machine.FindStream(stream);
  if (request.queue == nullptr || request.queue->gpu != member->gpu ||
      machine.PlaceOf(request.from, from_bytes) != member->gpu ||
      machine.PlaceOf(request.to, to_bytes) != member->gpu) {
    return Refuse(ncclInvalidArgument,
                  "a stream or buffer is not on the communicator's GPU");
  }
  for (const Message& message : request.messages) {
    if (message.peer < 0 || std::cmp_greater_equal(message.peer, ranks)) {
      return Refuse(ncclInvalidArgument, "there is no such peer");
    }
  }
  std::vector<Request>& pending = member->pending;
  if (request.kind == Kind::kMessages && !pending.empty() &&
      pending.back().kind == Kind::kMessages &&
      pending.back().queue == request.queue) {
    pending.back().messages.push_back(request.messages.front());
    return ncclSuccess;
  }
  pending.push_back(std::move(request));
  group_members.push_back(member);
  return ncclSuccess;
}

// `buffer` is the message's one buffer. Every rank must have some in the group.
ncclResult_t PostMessage(Message message, const void* buffer, size_t count,
                         ncclDataType_t type, ncclComm_t comm,
                         cudaStream_t stream) {
  Request request{Kind::kMessages, buffer, const_cast<void*>(buffer), count,
                  type};
  message.bytes = request.bytes();
  request.messages = {message};
  return Post(std::move(request), ncclSum, comm, stream);
}

// Connecting, and the first collective, wait for the other ranks' calls.
bool PeersAreReady(const Member& member) {
  return std::ranges::all_of(member.clique->gpus,
                             [](const auto& gpu) { return gpu.has_value(); }) &&
         (member.pending.empty() || member.launched > 0 ||
          std::ranges::none_of(members, [&](const auto& entry) {
            const Member& peer = *entry.second;
            return peer.clique == member.clique && peer.launched == 0 &&
                   peer.pending.empty();
          }));
}

void LaunchPending(const std::shared_ptr<Member>& member) {
  for (Request& request : member->pending) {
    request.start = EndOf(request.queue);
    // An abort ends only this rank's kernels. The other ranks' wait on.
    request.queue->tasks.emplace_back([member, number = member->launched++] {
      return member->aborted || Advance(*member->clique, number);
    });
    member->clique->requests[member->rank].push_back(std::move(request));
  }
  member->pending.clear();
}

}  // namespace

int CommunicatorsOn(int gpu) {
  return static_cast<int>(std::ranges::count_if(
      members, [&](const auto& entry) { return entry.second->gpu == gpu; }));
}

NcclUse CountNccl() {
  const Call call;
  NcclUse use;
  for (const auto& [comm, member] : members) {
    use.communicators += member->launched > 0 ? 1 : 0;
    use.windows += static_cast<int>(member->windows.size());
  }
  return use;
}

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError
             ? "remote process exited or there was a network error"
             : "an error of the emulated NCCL";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetVersion(int* version) {
  const Call call;
  *version = Machine::Get().options.nccl_version;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const Call call;
  const int64_t number = std::ssize(cliques);
  cliques[number] = std::make_shared<Clique>();
  *id = {};
  std::memcpy(id->internal, &number, sizeof(number));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks,
                                    ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const Call call;
  int64_t number = 0;
  std::memcpy(&number, id.internal, sizeof(number));
  if (!cliques.contains(number) || rank < 0 || rank >= ranks ||
      config->size != sizeof(ncclConfig_t) || config->blocking != 0) {
    return Refuse(ncclInvalidArgument, "a bad id, rank or configuration");
  }
  const std::shared_ptr<Clique>& clique = cliques[number];
  clique->gpus.resize(ranks);
  clique->requests.resize(ranks);
  if (clique->gpus[rank].has_value() ||
      std::ranges::count(clique->gpus, std::optional(CurrentGpu())) > 0) {
    return Refuse(ncclInvalidUsage, "two ranks have one number or one GPU");
  }
  clique->gpus[rank] = CurrentGpu();
  auto member = std::make_shared<Member>(Member{clique, rank, CurrentGpu()});
  *comm = reinterpret_cast<ncclComm_t>(member.get());
  members[*comm] = member;
  if (group_depth == 0) return ncclInProgress;
  group_members.push_back(std::move(member));
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const Call call;
  const std::shared_ptr<Member> member = Find(comm);
  if (member == nullptr) {
    return Refuse(ncclInvalidArgument, "a communicator was aborted");
  }
  if (member->in_progress && std::exchange(member->polled, true) &&
      PeersAreReady(*member)) {
    LaunchPending(member);
    member->in_progress = false;
  }
  *state = member->in_progress ? ncclInProgress : ncclSuccess;
  if (Machine::Get().options.network_down) *state = ncclRemoteError;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const Call call;
  const auto node = members.extract(comm);
  if (node.empty()) return Refuse(ncclInvalidArgument, "a second abort");
  node.mapped()->aborted = true;
  return ncclSuccess;
}

#ifdef NCCL_WIN_COLL_SYMMETRIC
ncclResult_t ncclMemAlloc(void** data, size_t bytes) {
  if (cudaMalloc(data, bytes) != cudaSuccess) return ncclUnhandledCudaError;
  const Call call;
  shareable.insert(*data);
  return ncclSuccess;
}

ncclResult_t ncclMemFree(void* data) {
  if (const Call call; shareable.erase(data) == 0) {
    return Refuse(ncclInvalidArgument, "not from ncclMemAlloc");
  }
  return cudaFree(data) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* data, size_t bytes,
                                    ncclWindow_t* window, int flags) {
  const Call call;
  const std::shared_ptr<Member> member = Find(comm);
  if (member == nullptr || member->in_progress) {
    return Refuse(ncclInvalidUsage, "a communicator is aborted or in progress");
  }
  std::vector<size_t>& sizes = member->clique->window_bytes;
  if (member->registered == sizes.size()) sizes.push_back(bytes);
  if (flags != NCCL_WIN_COLL_SYMMETRIC || !shareable.contains(data) ||
      Machine::Get().PlaceOf(data, bytes) != member->gpu ||
      reinterpret_cast<uintptr_t>(data) % NCCL_WIN_REQUIRED_ALIGNMENT != 0 ||
      sizes[member->registered++] != bytes) {
    return Refuse(ncclInvalidArgument,
                  "a window is not from ncclMemAlloc, or not symmetric");
  }
  *window = nullptr;
  if (Machine::Get().options.symmetric_memory) {
    *window = static_cast<ncclWindow_t>(data);
    member->windows.insert(data);
  }
  member->in_progress = true;
  member->polled = false;
  return ncclInProgress;
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  const Call call;
  const std::shared_ptr<Member> member = Find(comm);
  if (member == nullptr || member->windows.erase(window) == 0) {
    return Refuse(ncclInvalidArgument, "not a window of this communicator");
  }
  return ncclSuccess;
}
#endif

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const Call call;
  if (group_depth == 0) return Refuse(ncclInvalidUsage, "no group is open");
  if (--group_depth > 0 || group_members.empty()) return ncclSuccess;
  for (const auto& member : std::exchange(group_members, {})) {
    member->in_progress = true;
    member->polled = false;
  }
  return ncclInProgress;
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count,
                           ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return Post({Kind::kAllGather, from, to, count, type}, ncclSum, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count,
                               ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return Post({Kind::kReduceScatter, from, to, count, type}, op, comm, stream);
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count,
                           ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return Post({Kind::kAllReduce, from, to, count, type}, op, comm, stream);
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t comm, cudaStream_t stream) {
  return PostMessage({.peer = peer, .from = from}, from, count, type, comm,
                     stream);
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return PostMessage({.peer = peer, .to = to}, to, count, type, comm, stream);
}

}  // extern "C"
}  // namespace shardwright::rig

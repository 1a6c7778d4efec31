// Random messages round a ring, against Open MPI's packing on the host and MPI's rules of matching.
#include "test/mpi/payload.hpp"

#include <deque>
#include <random>
#include <thread>

namespace {

enum class SendMode : uint8_t { standard, synchronous, buffered, ready };
enum class Lookout : uint8_t { none, probe, iprobe, mprobe, improbe };

class Dice {
public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  size_t below(size_t end) { return random_() % end; }
  template <class Choice> Choice up_to(Choice last) {
    return static_cast<Choice>(below(static_cast<size_t>(last) + 1));
  }
  Memory memory() { return below(3) == 0 ? Memory::device : up_to(Memory::pinned); }
  Pieces pieces() { return below(2) == 0 ? Pieces::bytes : up_to(Pieces::irregular); }
  size_t bytes() {
    constexpr std::array<size_t, 8> edges{0, 1, 30, 31, 31, 32, 32 * kib, 32 * kib + 1};
    return below(2) == 0 ? edges.at(below(edges.size())) : 1 + below(size_t{8} << below(18));
  }

private:
  std::mt19937_64 random_;
};

/// Its receiver can work all this out too.
struct Planned {
  uint64_t seed;
  int tag;
  size_t least_bytes;
  Pieces pieces;
  size_t misalignment;
};

std::vector<Planned> plan_of(uint64_t round, int sender) {
  Dice dice(mix(round, sender));
  std::vector<Planned> plan(1 + dice.below(6));
  for (Planned &one : plan) {
    one = {dice.below(SIZE_MAX), static_cast<int>(dice.below(3)), dice.bytes(), dice.pieces(),
           dice.below(2) * dice.below(16)};
  }
  return plan;
}

class Round {
public:
  Round(MPI_Comm comm, uint64_t round, bool buffers)
      : comm_(comm), round_(round), buffers_(buffers), dice_(mix(~round, world_rank())) {}

  void run() {
    const bool receives_first = round_ % 2 == 0;
    if (receives_first) {
      post_receives(false);
      MPI_Barrier(comm_);
    }
    for (const Planned &planned : plan_of(round_, world_rank())) {
      send(planned, receives_first);
    }
    if (!receives_first) {
      post_receives(true);
    }
    for (Pending &pending : pending_) {
      finish(pending);
    }
    MPI_Barrier(comm_);
  }

private:
  struct Pending {
    std::unique_ptr<Payload> payload;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status{};
    /// For a receive.
    std::optional<std::vector<char>> message{};
    int tag = 0;
  };

  void send(const Planned &planned, bool is_awaited) {
    using Start = int (*)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    constexpr std::array blocking{MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    constexpr std::array<Start, 4> immediate{MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    constexpr std::array<Start, 4> persistent{MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init,
                                              MPI_Rsend_init};
    SendMode mode = dice_.up_to(is_awaited ? SendMode::ready : SendMode::buffered);
    mode = mode == SendMode::buffered && !buffers_ ? SendMode::standard : mode;
    const auto index = static_cast<size_t>(mode);
    Pending &pending = pending_.emplace_back(Pending{std::make_unique<Payload>(
        dice_.memory(), planned.least_bytes, planned.seed, planned.pieces, planned.misalignment)});
    const Payload &out = *pending.payload;
    const Form form = dice_.up_to(Form::persistent);
    if (form == Form::blocking && is_awaited) {
      EXPECT_EQ(blocking.at(index)(out.data, out.count, out.type, next_rank(), planned.tag, comm_),
                MPI_SUCCESS);
      return;
    }
    EXPECT_EQ((form == Form::persistent ? persistent : immediate)
                  .at(index)(out.data, out.count, out.type, next_rank(), planned.tag, comm_,
                             &pending.request),
              MPI_SUCCESS);
    if (form == Form::persistent) {
      MPI_Start(&pending.request);
    }
  }

  void post_receives(bool may_block) {
    for (std::vector<Planned> left = plan_of(round_, previous_rank()); !left.empty();) {
      const int tag = dice_.below(2) == 0 ? MPI_ANY_TAG : left[dice_.below(left.size())].tag;
      const auto first =
          tag == MPI_ANY_TAG ? left.begin() : std::ranges::find(left, tag, &Planned::tag);
      // A probe for a later message must leave the order of the others as it is.
      if (may_block && dice_.below(2) == 0) {
        const Planned &later = *std::ranges::find(left, left.back().tag, &Planned::tag);
        MPI_Status status{};
        MPI_Probe(previous_rank(), later.tag, comm_, &status);
        expect_status(status, later.tag, message_for(later).size());
      }
      receive(*first, dice_.below(2) == 0 ? MPI_ANY_SOURCE : previous_rank(), tag, may_block);
      left.erase(first);
    }
  }

  MPI_Message look_out(Lookout lookout, int source, int tag, const Pending &pending, size_t bytes) {
    MPI_Message matched = MPI_MESSAGE_NULL;
    MPI_Status status{};
    for (int found = lookout == Lookout::none ? 1 : 0; found == 0;) {
      switch (lookout) {
      case Lookout::iprobe: MPI_Iprobe(source, tag, comm_, &found, &status); break;
      case Lookout::improbe: MPI_Improbe(source, tag, comm_, &found, &matched, &status); break;
      case Lookout::probe: found = 1 + MPI_Probe(source, tag, comm_, &status); break;
      default: found = 1 + MPI_Mprobe(source, tag, comm_, &matched, &status);
      }
      if (found != 0) {
        expect_status(status, pending.tag, bytes);
      }
    }
    return matched;
  }

  void receive(const Planned &planned, int source, int tag, bool may_block) {
    const std::vector<char> message = message_for(planned);
    const size_t room = message.size() + dice_.below(2) * dice_.bytes();
    Pending &pending = pending_.emplace_back(Pending{std::make_unique<Payload>(
        dice_.memory(), room, ~planned.seed, dice_.pieces(), dice_.below(2) * dice_.below(16))});
    pending.message = message;
    pending.tag = planned.tag;
    const Payload &in = *pending.payload;
    MPI_Message matched = look_out(may_block ? dice_.up_to(Lookout::improbe) : Lookout::none,
                                   source, tag, pending, message.size());
    const Form form = dice_.up_to(Form::persistent);
    const bool blocks = form == Form::blocking && may_block;
    int result = MPI_SUCCESS;
    if (matched != MPI_MESSAGE_NULL) {
      result = blocks ? MPI_Mrecv(in.data, in.count, in.type, &matched, &pending.status)
                      : MPI_Imrecv(in.data, in.count, in.type, &matched, &pending.request);
      EXPECT_EQ(matched, MPI_MESSAGE_NULL);
    } else if (blocks) {
      result = MPI_Recv(in.data, in.count, in.type, source, tag, comm_, &pending.status);
    } else if (form == Form::persistent) {
      MPI_Recv_init(in.data, in.count, in.type, source, tag, comm_, &pending.request);
      result = MPI_Start(&pending.request);
    } else {
      result = MPI_Irecv(in.data, in.count, in.type, source, tag, comm_, &pending.request);
    }
    EXPECT_EQ(result, MPI_SUCCESS);
  }

  static void finish(Pending &pending) {
    if (pending.request != MPI_REQUEST_NULL) {
      EXPECT_EQ(MPI_Wait(&pending.request, &pending.status), MPI_SUCCESS);
    }
    if (pending.request != MPI_REQUEST_NULL) {
      MPI_Request_free(&pending.request);
    }
    if (pending.message) {
      expect_status(pending.status, pending.tag, pending.message->size());
    }
    EXPECT_TRUE(pending.payload->has_received(pending.message.value_or(std::vector<char>())));
  }

  static std::vector<char> message_for(const Planned &planned) {
    return message_of(planned.least_bytes, planned.seed, planned.pieces, planned.misalignment);
  }

  static void expect_status(const MPI_Status &status, int tag, size_t bytes) {
    EXPECT_EQ(status.MPI_SOURCE, previous_rank());
    EXPECT_EQ(status.MPI_TAG, tag);
    EXPECT_EQ(bytes_in(status), bytes);
  }

  MPI_Comm comm_;
  uint64_t round_;
  bool buffers_;
  Dice dice_;
  std::deque<Pending> pending_;
};

void run_rounds(MPI_Comm comm, uint64_t first, uint64_t rounds, bool buffers) {
  for (uint64_t round = first; round < first + scaled_down(rounds); ++round) {
    SCOPED_TRACE("round " + std::to_string(round));
    Round(comm, round, buffers).run();
  }
}

TEST(Messages, RandomOnesInEveryModeMemoryAndDatatype) {
  const Messaging group;
  std::vector<char> buffer(16 * mib);
  MPI_Buffer_attach(buffer.data(), static_cast<int>(buffer.size()));
  const char *rounds = std::getenv("TEST_ROUNDS");
  run_rounds(group.comm(), 0, rounds != nullptr ? std::stoi(rounds) : 400 / world_size(), true);
  void *detached = nullptr;
  int size = 0;
  MPI_Buffer_detach(&detached, &size);
}

TEST(MessageScenario, ThreadsOnTheirOwnCommunicators) {
  NEEDS(has_threads(), "needs --threads");
  const std::array<Messaging, 3> groups;
  std::vector<std::jthread> threads;
  threads.reserve(groups.size());
  for (const Messaging &group : groups) {
    threads.emplace_back(run_rounds, group.comm(), 1000 * (threads.size() + 1), 60, false);
  }
}

} // namespace

// MPI's own sends and receives on device buffers: their paths, their order, and their ends.
#include "test/mpi/payload.hpp"

#include <deque>

// Open MPI declares only those that it has.
// NOLINTBEGIN(readability-identifier-naming,readability-redundant-declaration)
extern "C" int MPIX_Query_cuda_support();
extern "C" int MPIX_Query_rocm_support();
// NOLINTEND(readability-identifier-naming,readability-redundant-declaration)

namespace {

/// Synchronously, so that a short send waits for its offer to be taken.
int pass_on(MPI_Comm comm, const Payload &out, const Payload &in,
            MPI_Status *status = MPI_STATUS_IGNORE) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Issend(out.data, out.count, out.type, next_rank(), 0, comm, &request);
  const int result = MPI_Recv(in.data, in.count, in.type, previous_rank(), 0, comm, status);
  EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
  return result;
}

void expect_passes(const Messaging &group, const Allocator &allocate, size_t bytes, Pieces pieces,
                   const std::string &transport) {
  SCOPED_TRACE(std::to_string(bytes) + " bytes by " + transport);
  const Payload out(allocate, bytes, world_rank(), pieces);
  const Payload in(allocate, out.bytes, 99, Pieces::vector);
  EXPECT_EQ(pass_on(group.comm(), out, in), MPI_SUCCESS);
  EXPECT_TRUE(in.has_received(message_of(bytes, previous_rank(), pieces)));
  EXPECT_EQ(last_path(), path_to_next(transport, out.bytes));
}

TEST(Messages, EachMemoryTakesItsPath) {
  const Messaging group;
  const bool alone = world_size() == 1;
  for (const size_t bytes :
       {size_t{8}, 600 * kib, scaled_down<size_t>(world_size() > 3 ? 1 : 19) * mib + 3}) {
    const std::string unmapped = bytes < kib && !alone ? "staged" : "arena";
    expect_passes(group, allocator(Memory::device), bytes, Pieces::bytes, "zero-copy");
    expect_passes(group, allocator(Memory::device), bytes, Pieces::subarray, "zero-copy");
    expect_passes(group, allocator(Memory::device), bytes, Pieces::irregular, unmapped);
    expect_passes(group, allocator(unmappable()), bytes, Pieces::bytes, unmapped);
    expect_passes(group, allocator(Memory::managed), bytes, Pieces::backwards, unmapped);
  }
}

TEST(Messages, MappedVirtualMemory) {
  NEEDS(device().runtime().backend() == gpuccl::Backend::cuda, "needs an NVIDIA GPU");
  const Messaging group;
  const auto allocate = [](size_t bytes) {
    const Region anchor = Region::allocate(Memory::device, 1);
    program().use_gpu_of(anchor.start.get());
    return Region{{program().map_chunks(8 * mib),
                   [](char *range) { program().unmap_chunks(range, 8 * mib); }},
                  bytes,
                  true};
  };
  expect_passes(group, allocate, 3 * mib, Pieces::bytes, "arena");
}

TEST(Messages, ATypeThatJoinsHostAndDevice) {
  const Messaging group;
  const std::array<Payload, 4> parts{{{Memory::device, kib, 1},
                                      {Memory::host, kib, 2},
                                      {Memory::host, kib, 3},
                                      {Memory::device, kib, 4}}};
  std::array<MPI_Datatype, 2> types{};
  for (size_t side = 0; side < types.size(); ++side) {
    const std::array places{MPI_Aint(parts.at(2 * side).data),
                            MPI_Aint(parts.at(2 * side + 1).data)};
    MPI_Type_create_hindexed_block(2, kib, places.data(), MPI_BYTE, &types.at(side));
    MPI_Type_commit(&types.at(side));
  }
  EXPECT_EQ(MPI_Sendrecv(MPI_BOTTOM, 1, types[0], next_rank(), 0, MPI_BOTTOM, 1, types[1],
                         previous_rank(), 0, group.comm(), MPI_STATUS_IGNORE),
            MPI_SUCCESS);
  EXPECT_TRUE(parts[2].has_received(parts[0].packed()));
  EXPECT_TRUE(parts[3].has_received(parts[1].packed()));
  for (MPI_Datatype &type : types) {
    MPI_Type_free(&type);
  }
}

TEST(Messages, TruncationIsAnErrorThatSparesTheMarginsAndTheSender) {
  const Messaging group;
  for (const Memory from : {Memory::device, unmappable(), Memory::host}) {
    // Between host buffers it is Open MPI's own affair.
    const bool offers = from != Memory::host;
    for (const Memory to : {Memory::device, offers ? Memory::host : Memory::managed}) {
      for (const auto &[sent, room] :
           {std::pair<size_t, size_t>{8, 4}, {31, 30}, {100, 0}, {100, 31}, {600 * kib, 100}}) {
        SCOPED_TRACE(std::to_string(sent) + " into " + std::to_string(room));
        const Payload out(from, sent, 1);
        const Payload in(to, room, 2);
        MPI_Status status{};
        int error = pass_on(group.comm(), out, in, &status);
        MPI_Error_class(error, &error);
        EXPECT_EQ(error, MPI_ERR_TRUNCATE);
        EXPECT_EQ(status.MPI_SOURCE, previous_rank());
        EXPECT_TRUE(in.has_received(out.packed()) || in.has_received({}));
      }
    }
  }
}

TEST(Messages, ShortSendsEndWithNoReceive) {
  const Messaging group;
  const Payload out(Memory::device, 100, world_rank());
  const Payload in(Memory::device, 100, 99);
  MPI_Send(out.data, out.count, out.type, next_rank(), 0, group.comm());
  out.region.upload(std::vector<char>(out.region.bytes).data());
  MPI_Barrier(group.comm());
  MPI_Recv(in.data, in.count, in.type, previous_rank(), 0, group.comm(), MPI_STATUS_IGNORE);
  EXPECT_TRUE(in.has_received(message_of(100, previous_rank())));
}

TEST(Messages, AProbeDoesNotEndASynchronousSend) {
  const Messaging group;
  for (const Memory memory : {Memory::device, Memory::host}) {
    const Payload out(memory, 31, 1);
    const Payload in(memory, 31, 2);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Issend(out.data, out.count, out.type, next_rank(), 0, group.comm(), &request);
    MPI_Probe(previous_rank(), 0, group.comm(), MPI_STATUS_IGNORE);
    MPI_Barrier(group.comm());
    int done = 0;
    for (const double start = MPI_Wtime(); done == 0 && MPI_Wtime() < start + 0.01;) {
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    EXPECT_EQ(done, 0);
    MPI_Barrier(group.comm());
    MPI_Recv(in.data, in.count, in.type, previous_rank(), 0, group.comm(), MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TRUE(in.has_received(out.packed()));
  }
}

TEST(Messages, FollowTheDefaultStreamAndKeepTheirOrder) {
  const Messaging group;
  for (const Memory memory : {Memory::device, unmappable()}) {
    for (const size_t bytes : {size_t{64}, mib}) {
      const Payload late(Memory::device, bytes, 1);
      const Payload out(memory, bytes, 2);
      const Payload behind(Memory::host, 8, 3);
      const Payload in(memory, bytes, 4);
      const Payload read_first(Memory::device, bytes, 5);
      const Payload second(Memory::host, bytes, 6);
      program().use_gpu_of(late.data);
      program().slow_copy(late.data, out.data, bytes, 10, nullptr);
      std::array<MPI_Request, 4> requests{};
      MPI_Isend(out.data, out.count, MPI_BYTE, next_rank(), 0, group.comm(), requests.data());
      MPI_Isend(behind.data, behind.count, MPI_BYTE, next_rank(), 0, group.comm(), &requests[1]);
      program().slow_copy(in.data, read_first.data, bytes, 30, nullptr);
      MPI_Irecv(in.data, in.count, MPI_BYTE, previous_rank(), 0, group.comm(), &requests[2]);
      MPI_Irecv(second.data, second.count, MPI_BYTE, previous_rank(), 0, group.comm(),
                &requests[3]);
      MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
      EXPECT_TRUE(in.has_received(late.packed()));
      EXPECT_TRUE(read_first.has_received(in.packed()));
      EXPECT_TRUE(second.has_received(behind.packed()));
    }
  }
}

TEST(Messages, ACancelledReceiveLeavesTheMessageToTheNext) {
  const Messaging group;
  for (const Memory memory : {Memory::device, Memory::host}) {
    const Payload out(Memory::device, kib, 1);
    const Payload in(memory, kib, 2);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status{};
    int cancelled = 0;
    MPI_Recv_init(in.data, in.count, in.type, MPI_ANY_SOURCE, 0, group.comm(), &request);
    MPI_Start(&request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT_EQ(cancelled, 1);
    EXPECT_TRUE(in.has_received({}));
    MPI_Barrier(group.comm());
    MPI_Start(&request);
    MPI_Ssend(out.data, out.count, out.type, next_rank(), 0, group.comm());
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT_EQ(cancelled, 0);
    EXPECT_TRUE(in.has_received(out.packed()));
    MPI_Request_free(&request);
    MPI_Barrier(group.comm());
  }
}

TEST(Messages, OutliveTheirRequestsDatatypesAndCommunicator) {
  const Messaging group;
  for (const size_t bytes : {size_t{64}, mib}) {
    const Payload out(Memory::device, bytes, 1, Pieces::irregular);
    const Payload in(Memory::device, out.bytes, 2, Pieces::vector);
    MPI_Comm comm = MPI_COMM_NULL;
    std::array<MPI_Datatype, 2> types{};
    std::array<MPI_Request, 2> requests{};
    MPI_Comm_dup(group.comm(), &comm);
    MPI_Type_dup(out.type, types.data());
    MPI_Type_dup(in.type, &types[1]);
    MPI_Isend(out.data, out.count, types[0], next_rank(), 0, comm, requests.data());
    MPI_Irecv(in.data, in.count, types[1], previous_rank(), 0, comm, &requests[1]);
    MPI_Request_free(requests.data());
    MPI_Type_free(types.data());
    MPI_Type_free(&types[1]);
    MPI_Comm_free(&comm);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Barrier(group.comm());
    EXPECT_TRUE(in.has_received(out.packed()));
  }
}

TEST(Messages, ThoseThatStartTogetherShareALaunch) {
  NEEDS(path_to_next("zero-copy", 1) != path("stock", "staged"),
        "needs MPS, or a GPU for each rank");
  constexpr int faces = 26;
  const Messaging group;
  std::deque<Payload> out;
  std::deque<Payload> in;
  std::array<MPI_Request, faces> sends{};
  std::array<MPI_Request, faces> receives{};
  for (int face = 0; face < faces; ++face) {
    const Payload &from = out.emplace_back(Memory::device, 1 + face, face, Pieces::subarray);
    const Payload &to = in.emplace_back(Memory::device, from.bytes, 99, Pieces::vector);
    MPI_Ssend_init(from.data, from.count, from.type, next_rank(), face, group.comm(),
                   &sends.at(face));
    MPI_Recv_init(to.data, to.count, to.type, previous_rank(), face, group.comm(),
                  &receives.at(face));
  }
  uint64_t launched = 0;
  for (int step = 0; step < 2; ++step) {
    launched = launches();
    MPI_Startall(faces, sends.data());
    MPI_Barrier(group.comm());
    MPI_Probe(previous_rank(), faces - 1, group.comm(), MPI_STATUS_IGNORE);
    MPI_Startall(faces, receives.data());
    MPI_Waitall(faces, receives.data(), MPI_STATUSES_IGNORE);
    MPI_Waitall(faces, sends.data(), MPI_STATUSES_IGNORE);
  }
  // One launch has room for eleven copies between strided blocks.
  EXPECT_EQ(launches() - launched, 3);
  for (int face = 0; face < faces; ++face) {
    EXPECT_TRUE(in[face].has_received(out[face].packed()));
    MPI_Request_free(&sends.at(face));
    MPI_Request_free(&receives.at(face));
  }
}

TEST(Messages, ManyReceivesMayShareAHostBuffer) {
  const Messaging group;
  const Payload out(Memory::device, 64 * kib, 1);
  const Payload in(Memory::host, 64 * kib, 2);
  std::vector<MPI_Request> requests(32);
  for (size_t index = 0; index < requests.size(); index += 2) {
    MPI_Irecv(in.data, in.count, in.type, previous_rank(), 0, group.comm(), &requests[index]);
    MPI_Isend(out.data, out.count, out.type, next_rank(), 0, group.comm(), &requests[index + 1]);
  }
  EXPECT_EQ(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE),
            MPI_SUCCESS);
  EXPECT_TRUE(in.has_received(out.packed()));
}

TEST(Messages, TenThousandPendingAtOnce) {
  NEEDS(world_size() <= 3, "runs on up to 3 ranks");
  constexpr size_t messages = 10000;
  constexpr size_t each = 24;
  const Messaging group;
  const Payload out(Memory::device, messages * each, 1);
  const Payload in(Memory::device, messages * each, 2);
  std::vector<MPI_Request> requests(2 * messages);
  for (size_t index = 0; index < messages; ++index) {
    MPI_Irecv(in.data + index * each, each, MPI_BYTE, previous_rank(), 0, group.comm(),
              &requests[index]);
  }
  for (size_t index = 0; index < messages; ++index) {
    MPI_Isend(out.data + index * each, each, MPI_BYTE, next_rank(), 0, group.comm(),
              &requests[messages + index]);
  }
  EXPECT_EQ(MPI_Waitall(2 * messages, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
  EXPECT_TRUE(in.has_received(out.packed()));
}

TEST(Messages, UnmatchedSendsLeaveRoomForTheOneThatIsMatched) {
  NEEDS(world_size() == 2, "runs on 2 ranks");
  constexpr int messages = 12;
  const Messaging group;
  const Payload out(unmappable(), 7 * mib, 1);
  const Payload in(Memory::device, 7 * mib, 2);
  std::array<MPI_Request, messages> requests{};
  for (int tag = 0; tag < messages; ++tag) {
    MPI_Isend(out.data, out.count, out.type, next_rank(), tag, group.comm(), &requests.at(tag));
  }
  for (int tag = messages; tag-- > 0;) {
    MPI_Recv(in.data, in.count, in.type, previous_rank(), tag, group.comm(), MPI_STATUS_IGNORE);
    EXPECT_EQ(last_path(), path("direct", "arena"));
  }
  MPI_Waitall(messages, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_TRUE(in.has_received(out.packed()));
}

TEST(Messages, CrossAnIntercommunicator) {
  NEEDS(world_size() == 2, "runs on 2 ranks");
  const Messaging group;
  MPI_Comm between = MPI_COMM_NULL;
  MPI_Intercomm_create(MPI_COMM_SELF, 0, group.comm(), next_rank(), 7, &between);
  for (const Memory to : {Memory::device, Memory::host}) {
    const Payload out(Memory::device, mib, world_rank());
    const Payload in(to, mib, 99);
    MPI_Sendrecv(out.data, out.count, out.type, 0, 0, in.data, in.count, in.type, 0, 0, between,
                 MPI_STATUS_IGNORE);
    EXPECT_TRUE(in.has_received(message_of(mib, previous_rank())));
    EXPECT_EQ(last_path(), path_to_next(to == Memory::device ? "zero-copy" : "staged", mib));
  }
  MPI_Comm_free(&between);
}

TEST(Interposed, PackAndUnpackTakeDeviceMemoryOnEitherSide) {
  for (const Memory elements : {Memory::device, Memory::host}) {
    for (const Memory row : {Memory::device, Memory::host}) {
      const Payload from(elements, 1000, 1, Pieces::irregular);
      const Payload packed(row, from.bytes, 2);
      const Payload to(elements, 1000, 3, Pieces::irregular);
      int position = 0;
      EXPECT_EQ(MPI_Pack(from.data, from.count, from.type, packed.data, packed.count, &position,
                         MPI_COMM_WORLD),
                MPI_SUCCESS);
      EXPECT_EQ(std::exchange(position, 0), packed.count);
      EXPECT_TRUE(packed.has_received(from.packed()));
      EXPECT_EQ(MPI_Unpack(packed.data, packed.count, &position, to.data, to.count, to.type,
                           MPI_COMM_WORLD),
                MPI_SUCCESS);
      EXPECT_EQ(position, packed.count);
      EXPECT_TRUE(to.has_received(from.packed()));
    }
  }
}

TEST(Interposed, SendrecvReplace) {
  const Messaging group;
  for (const Memory memory : {Memory::device, Memory::host}) {
    const Payload both(memory, 100 * kib, world_rank(), Pieces::subarray);
    MPI_Status status{};
    EXPECT_EQ(MPI_Sendrecv_replace(both.data, both.count, both.type, next_rank(), 3,
                                   previous_rank(), 3, group.comm(), &status),
              MPI_SUCCESS);
    EXPECT_EQ(bytes_in(status), both.bytes);
    EXPECT_TRUE(both.has_received(message_of(100 * kib, previous_rank(), Pieces::subarray)));
  }
}

TEST(Interposed, TheQueriesNameTheVendorWhoseMemoryWorks) {
  const gpuccl::Backend backend = device().runtime().backend();
  EXPECT_EQ(MPIX_Query_cuda_support(), backend == gpuccl::Backend::cuda);
  EXPECT_EQ(MPIX_Query_rocm_support(), backend == gpuccl::Backend::hip);
}

// The token of an offer would reach such a receive unseen.
TEST(MessageScenario, AReceiveFromBeforeTheGpuKeepsOffersAway) {
  std::array<char, 64> early{};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(early.data(), early.size(), MPI_BYTE, previous_rank(), 5, MPI_COMM_WORLD, &request);
  const Messaging group;
  expect_passes(group, allocator(Memory::device), mib, Pieces::bytes, "staged");
  const Payload out(Memory::device, early.size(), 1);
  MPI_Ssend(out.data, out.count, out.type, next_rank(), 5, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(std::vector(early.begin(), early.end()), out.packed());
  expect_passes(Messaging(), allocator(Memory::device), mib, Pieces::bytes, "zero-copy");
}

TEST(MessageScenario, APersistentSendFromBeforeTheGpuOvertakesNone) {
  const char behind = 7;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Send_init(&behind, 1, MPI_BYTE, next_rank(), 5, MPI_COMM_WORLD, &request);
  const Payload late(Memory::device, 64, 1);
  const Payload out(unmappable(), 64, 2);
  const Payload in(Memory::host, 64, 3);
  program().use_gpu_of(late.data);
  program().slow_copy(late.data, out.data, 64, 20, nullptr);
  MPI_Request first = MPI_REQUEST_NULL;
  MPI_Isend(out.data, out.count, out.type, next_rank(), 5, MPI_COMM_WORLD, &first);
  MPI_Start(&request);
  MPI_Recv(in.data, in.count, in.type, previous_rank(), 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT_TRUE(in.has_received(late.packed()));
  MPI_Recv(in.data, in.count, in.type, previous_rank(), 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&first, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
}

TEST(MessageScenario, DeviceResets) {
  NEEDS(on_gpu(), "needs a GPU");
  for (int life = 0; life < 3; ++life) {
    {
      const Messaging group;
      expect_passes(group, allocator(Memory::device), mib, Pieces::bytes, "zero-copy");
      expect_passes(group, allocator(Memory::device), mib, Pieces::irregular, "arena");
      expect_passes(group, allocator(Memory::managed), 100, Pieces::bytes, "staged");
      program().use_gpu_of(Region::allocate(Memory::device, 1).start.get());
      MPI_Barrier(group.comm());
    }
    forget_device();
    program().reset_device();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

/// For a job with one transport gone: TEST_TRANSPORT names what is left.
TEST(MessageScenario, LongOnesArrive) {
  const char *transport = std::getenv("TEST_TRANSPORT");
  NEEDS(transport != nullptr, "needs TEST_TRANSPORT");
  const Messaging group;
  const Payload both(Memory::device, 5 * mib, world_rank());
  for (int call = 0; call < 3; ++call) {
    EXPECT_EQ(world_rank() == 0 ? MPI_Send(both.data, both.count, both.type, 1, 0, group.comm())
                                : MPI_Recv(both.data, both.count, both.type, 0, 0, group.comm(),
                                           MPI_STATUS_IGNORE),
              MPI_SUCCESS);
    EXPECT_TRUE(both.has_received(message_of(5 * mib, 0)));
  }
  EXPECT_EQ(last_path(), path_to_next(transport, both.bytes));
}

TEST(MessageScenario, TheQueriesSayNo) {
  EXPECT_EQ(MPIX_Query_cuda_support() + MPIX_Query_rocm_support(), 0);
}

} // namespace

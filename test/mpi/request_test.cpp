// Nonblocking and persistent calls: their order, their progress, and what they keep alive.
#include "test/mpi/groups.hpp"
#include "test/mpi/support.hpp"

#include <algorithm>
#include <list>
#include <random>

namespace {

Spec in_form(Form form, Spec spec) {
  spec.form = form;
  return spec;
}

void expect_all_right(std::list<Trial> &trials) {
  for (Trial &trial : trials) {
    EXPECT_EQ(trial.wait(), MPI_SUCCESS);
    EXPECT_EQ(trial.check(), "");
  }
}

void pass_token(int from, int to) {
  int token = 0;
  if (world_rank() == from) {
    MPI_Ssend(&token, 1, MPI_INT, to, 9, MPI_COMM_WORLD);
  } else if (world_rank() == to) {
    MPI_Recv(&token, 1, MPI_INT, from, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

// Field faults: set-up in the first call blocks, and a free or a new kernel hangs beside a waiting
// one.
TEST(Requests, NotEvenTheFirstWaitsForAPeer) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const Way &way : ways()) {
    const Group group(way.parameters);
    for (int call = 0; call < 2; ++call) {
      Trial trial(in_form(Form::nonblocking, spec_of(gpuccl_allreduce, 50000)), group.ranks);
      if (world_rank() == 0) {
        trial.start();
        const Region spare = Region::allocate(Memory::device, mib);
        std::vector<char> bytes(mib);
        program().use_gpu_of(spare.start.get());
        program().slow_copy(spare.start.get(), spare.start.get() + 64, 64, 1, nullptr);
        spare.download(bytes.data());
      }
      pass_token(0, 1);
      if (world_rank() != 0) {
        trial.start();
      }
      trial.wait();
      EXPECT_EQ(last_path(), way.path);
      EXPECT_EQ(trial.check(), "");
    }
  }
}

// Field fault: one progress engine starves the other.
TEST(Requests, AdvanceInsideAReceive) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const Way &way : ways()) {
    const Group group(way.parameters);
    Trial trial(in_form(Form::nonblocking, spec_of(gpuccl_alltoall, 50000)), group.ranks);
    trial.start();
    for (int done = 0; world_rank() != 0 && done == 0;) {
      MPI_Test(&trial.request(), &done, MPI_STATUS_IGNORE);
    }
    for (int rank = 1; rank < world_size(); ++rank) {
      pass_token(rank, 0);
    }
    trial.wait();
    EXPECT_EQ(trial.check(), "");
  }
}

// Field fault: several communicators in use at once deadlock.
TEST(Requests, RunInAnyOrderAcrossCommunicators) {
  std::mt19937 random(world_rank());
  for (const Way &way : ways()) {
    std::list<Group> groups;
    groups.emplace_back(way.parameters);
    groups.resize(world_size() > 4 ? 8 : 64);
    std::list<Trial> trials;
    std::vector<Trial *> order;
    for (const Group &group : groups) {
      order.push_back(&trials.emplace_back(
          in_form(Form::nonblocking, spec_of(main_kinds.at(order.size() % 2), 3000)), group.ranks));
    }
    std::ranges::shuffle(order, random);
    std::ranges::for_each(order, &Trial::start);
    std::ranges::for_each(order.rbegin(), order.rend(), &Trial::wait);
    expect_all_right(trials);
  }
}

TEST(Requests, ManyOfAllSortsAreUnderWayAroundABlockingCall) {
  const Group group(make_line());
  std::list<Trial> trials;
  for (int i = 0; i < 150; ++i) {
    // Large host calls go to the stock component, at moments that differ among the ranks.
    const Memory memory =
        std::array{Memory::device, Memory::device, Memory::host, unmappable()}.at(i % 4);
    trials.emplace_back(
        in_form(Form::nonblocking, spec_of(static_cast<gpuccl_kind>(i % gpuccl_reduce_local),
                                           i % 3 == 0 ? 20000 : 7, memory)),
        group.ranks);
  }
  MPI_Request barrier = MPI_REQUEST_NULL;
  int started = 0;
  for (Trial &trial : trials) {
    trial.start();
    if (++started == 50) {
      MPI_Ibarrier(group.ranks.comm, &barrier);
    } else if (started == 100) {
      group.expect(spec_of(gpuccl_allgather, 100));
    }
  }
  expect_all_right(trials);
  MPI_Wait(&barrier, MPI_STATUS_IGNORE);
}

TEST(Requests, PersistentOnesStartInAnyOrderAndAnyBatches) {
  std::mt19937 random(world_rank());
  const Group group;
  std::list<Trial> trials;
  std::vector<MPI_Request> requests;
  for (int i = 0; i < 200; ++i) {
    const Spec spec = spec_of(i % 5 == 0 ? gpuccl_allgatherv : gpuccl_allreduce, 1 + i,
                              i % 7 == 0 ? Memory::host : Memory::device);
    requests.push_back(
        trials.emplace_back(in_form(Form::persistent, spec), group.ranks).persistent_request());
  }
  for (int round = 0; round < 3; ++round) {
    std::ranges::shuffle(requests, random);
    for (size_t at = 0, batch = 0; at < requests.size(); at += batch) {
      batch = std::min<size_t>(1 + random() % 150, requests.size() - at);
      MPI_Startall(static_cast<int>(batch), &requests[at]);
    }
    expect_all_right(trials);
    std::ranges::for_each(trials, &Trial::refill);
  }

  // One rank starts only the last until that is done, so that it is on no other rank's first list.
  Trial &last = trials.back();
  if (world_rank() == 0) {
    EXPECT_EQ(last.run(), MPI_SUCCESS);
  }
  for (Trial &trial : trials) {
    if (world_rank() != 0 || &trial != &last) {
      trial.start();
    }
  }
  expect_all_right(trials);
}

TEST(Requests, ThatGoToTheStockComponentStartInAnyOrder) {
  const Group group;
  std::list<Trial> trials;
  std::vector<MPI_Request> requests;
  for (int i = 0; i < 9; ++i) {
    const Spec spec = spec_of(std::array{gpuccl_allreduce, gpuccl_bcast, gpuccl_reduce}.at(i % 3),
                              200000, Memory::host);
    requests.push_back(
        trials.emplace_back(in_form(Form::persistent, spec), group.ranks).persistent_request());
  }
  std::ranges::shuffle(requests, std::mt19937(world_rank()));
  MPI_Startall(static_cast<int>(requests.size()), requests.data());
  expect_all_right(trials);
  EXPECT_EQ(last_path(), "stock device=cpu transports=host");
}

TEST(Requests, ThatStartTogetherShareALaunch) {
  const Group group(Parameters{{"layout", "1x1"}});
  group.expect(spec_of(gpuccl_allreduce, 4));
  std::list<Trial> trials;
  std::vector<MPI_Request> requests(64);
  const Region pool = Region::allocate(Memory::device, mib);
  size_t used = 0;
  for (MPI_Request &request : requests) {
    Spec spec = in_form(Form::persistent, spec_of(gpuccl_allreduce, 4));
    spec.send.allocate =
        spec.recv.allocate = [&](size_t bytes) { return pool.part(used += kib, bytes); };
    request = trials.emplace_back(spec, group.ranks).persistent_request();
  }
  // From the third time on, the launches are those of the second.
  for (int round = 0; round < 5; ++round) {
    const uint64_t before = launches();
    MPI_Startall(64, requests.data());
    expect_all_right(trials);
    EXPECT_EQ(launches() - before,
              world_rank() == 0
                  ? gpuccl::divide_up(64U, gpuccl::Batch::word_capacity / (2 * world_size()))
                  : 0);
    std::ranges::for_each(trials, &Trial::refill);
  }
}

TEST(Requests, ThatStartTogetherShareTheirWayThroughTheArenaToo) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const std::string layout : {"1x1", "1x64"}) {
    const Group group(hand_fused({{"layout", layout}}));
    group.expect(spec_of(gpuccl_allreduce, 4, unmappable()));
    std::list<Trial> trials;
    std::vector<MPI_Request> requests(16);
    for (MPI_Request &request : requests) {
      const Spec spec = spec_of(gpuccl_allreduce, 1 + 70 * trials.size(), unmappable());
      request =
          trials.emplace_back(in_form(Form::persistent, spec), group.ranks).persistent_request();
    }
    const uint64_t before = launches();
    MPI_Startall(16, requests.data());
    expect_all_right(trials);
    EXPECT_TRUE(last_path().ends_with("arena"));
    EXPECT_LE(launches() - before, 3U) << "one each to fill, serve and drain";
  }
}

TEST(Requests, FollowTheDefaultStreamAsItWasAtTheirStart) {
  for (const Way &way : ways()) {
    const Group group(way.parameters);
    group.expect(spec_of(gpuccl_allreduce, 50000));
    Trial trial(in_form(Form::persistent, spec_of(gpuccl_allreduce, 50000)), group.ranks);
    for (int late = 0; late < std::min(world_size(), 2); ++late) {
      trial.refill();
      const Region input = world_rank() == late ? delay_input(trial) : Region();
      Group::expect(trial, way.path);
    }
  }
}

// Field fault: a type, op or communicator that was freed in mid-call is used afterwards.
TEST(Requests, OutliveTheirTypesOpAndCommunicator) {
  for (const std::string layout : {"1x1", "64x1"}) {
    for (const Form form : {Form::nonblocking, Form::persistent}) {
      Group group(Parameters{{"layout", layout}});
      Spec spec = in_form(form, spec_of(gpuccl_alltoallw, 100 * group_elements));
      spec.send.layout = Layout::shuffled;
      spec.recv.layout = Layout::subarray;
      Trial trial(spec, group.ranks);
      form == Form::persistent ? static_cast<void>(trial.persistent_request())
                               : static_cast<void>(trial.start());
      trial.send().free_type();
      trial.recv().free_type();
      MPI_Comm_free(&group.ranks.comm);
      Group().expect(spec);
      if (form == Form::persistent) {
        trial.start();
      }
      EXPECT_EQ(trial.wait(), MPI_SUCCESS);
      EXPECT_EQ(trial.check(), "");
    }
  }
}

// Field fault: a nonblocking reduction runs on the CPU, with device pointers.
TEST(Requests, EveryReductionEndsInATestLoopToo) {
  const Group group(Parameters{{"layout", "1x1"}});
  for (int index = 0; index < 2 * gpuccl_reduce_local; ++index) {
    const auto kind = static_cast<gpuccl_kind>(index / 2);
    if (reduces(kind) && (kind != gpuccl_exscan || world_size() > 1)) {
      Trial trial(
          in_form(index % 2 == 0 ? Form::nonblocking : Form::persistent, spec_of(kind, 999)),
          group.ranks);
      trial.start();
      for (int done = 0; done == 0;) {
        MPI_Test(&trial.request(), &done, MPI_STATUS_IGNORE);
      }
      EXPECT_EQ(last_path(), path("fused", "zero-copy"));
      EXPECT_EQ(trial.check(), "");
    }
  }
}

} // namespace

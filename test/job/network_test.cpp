// Jobs on several nodes: network namespaces with UCX over TCP, and Soft-RoCE in a virtual machine.
#include "test/job/job.hpp"

#include <chrono>
#include <csignal>
#include <filesystem>
#include <list>
#include <thread>

namespace {

using namespace std::chrono_literals;

const std::string across_tests = " \"$BUILD/bin/mpi-tests\" --gtest_filter=";

/// On one host, in two pretended nodes that meet on loopback.
std::string two_nodes(int ranks, const std::string &parameters) {
  return mpirun_on_loopback(
      ranks, "-x UCX_TLS=tcp -x UCX_NET_DEVICES=lo " +
                 with_gpuccl("layout=2x" + std::to_string((ranks + 1) / 2) + " " + parameters));
}

std::string any_net() { return is_built("ucx") ? "net=ucx" : "net=pml"; }

void expect_all_pass(const Outcome &job, size_t jobs = 1) {
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, "[  PASSED  ] "), jobs) << job.output;
  EXPECT_THAT(job.output, Not(HasSubstr("PASSED  ] 0")));
  EXPECT_THAT(job.output, Not(HasSubstr("wrong result")));
}

class Namespaces : public testing::Test {
protected:
  void SetUp() override {
    if (!is_built("ucx") || shell(rig + "1 true").status != 0) {
      GTEST_SKIP() << "needs UCX, iproute2, and the right to make network namespaces";
    }
  }

  /// `ranks` has each node's. Ranks go to the nodes in turn.
  [[nodiscard]] std::string on_nodes(const std::vector<int> &ranks, const std::string &rest) const {
    std::string hosts;
    int total = 0;
    for (size_t node = 0; node < ranks.size(); ++node) {
      hosts += (node > 0 ? ",node" : "node") + std::to_string(node + 1) + ":" +
               std::to_string(ranks[node]);
      total += ranks[node];
    }
    return rig + std::to_string(ranks.size()) + " " +
           mpirun(total,
                  "--host " + hosts + " --map-by node -x UCX_TLS -x UCX_NET_DEVICES " + rest);
  }

  const std::string rig = "\"$SOURCE/test/rigs/nodes\" ";
};

TEST_F(Namespaces, TwoNodesOverUcx) {
  expect_all_pass(shell(on_nodes(
      {2, 2}, with_gpuccl("net=ucx") + across_tests +
                  "Across.*:Property.*AcrossNodes:WholeProgram.OnThe*:Failures.RanksThat*")));
}

TEST_F(Namespaces, RanksThatShareAGpuAreFoundAndTheirLeadersCross) {
  const Outcome job =
      shell(on_nodes({2, 2}, with_gpuccl("net=ucx") + bench("-c allreduce -m 3M -i 1 --csv")));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, ContainsRegex("Pass,fused[+][a-z_]+ [^\n]*ucx"));
}

TEST_F(Namespaces, ThreeUnequalNodesOverUcx) {
  expect_all_pass(shell(on_nodes({2, 1, 2}, with_gpuccl("net=ucx") + across_tests +
                                                "Across.*Large*:Property.*AcrossNodes")));
}

TEST_F(Namespaces, WithNoParameterAndNoRdmaThePmlCarriesIt) {
  const Outcome job = shell(on_nodes({1, 2}, with_gpuccl() + bench("-m 8,3M -i 1 --csv")));
  EXPECT_SUCCEEDS(job);
  const bool has_rdma = shell("ls /sys/class/infiniband/*").status == 0;
  EXPECT_TRUE(has_rdma || occurrences(job.output, "pml") == 4) << job.output;
}

// As in a container that has the host's sysfs, but not /dev/infiniband.
TEST(Network, ANicThatCannotBeOpenedLeavesThePmlAndNotUcxOverTcp) {
  const std::string fake = "unshare --mount --net sh -ec 'ip link set lo up; mount -t sysfs none "
                           "/sys; mount -t tmpfs none /sys/class; "
                           "cd /sys/class; mkdir -p net infiniband/mlx5_0/ports/1; ln -s "
                           "/sys/devices/virtual/net/lo net; "
                           "echo 1: CA >infiniband/mlx5_0/node_type; echo 4: ACTIVE "
                           ">infiniband/mlx5_0/ports/1/state; cd /; \"$@\"' - ";
  if (!is_built("ucx") || shell(fake + "true").status != 0) {
    GTEST_SKIP() << "needs UCX, iproute2, and the right to make mount and network namespaces";
  }
  const Outcome job =
      shell(fake + mpirun(2, with_gpuccl("layout=2x1") + bench("-c allreduce -m 3M -i 1 --csv")));
  EXPECT_SUCCEEDS(job);
  EXPECT_THAT(job.output, HasSubstr("transports=pml\n"));
  EXPECT_THAT(job.output, HasSubstr("do not use ucx: it would not use RDMA here"));
}

TEST(Network, AnAlltoallOfManyRanksGoesThroughAWindowInEveryForm) {
  for (const std::string form : {"blocking", "enqueued"}) {
    const Outcome job =
        shell(mpirun(34, with_gpuccl("layout=17x2") +
                             bench("-c alltoall -m 300K -i 1 --time-limit 0.01 --csv -f " + form)));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr("Pass,exchange "));
  }
}

TEST(Network, ASmallGatherOrScatterOfManyRanksGoesAlongATreeOnAStream) {
  const Outcome job = shell(
      mpirun(37, with_gpuccl("layout=19x2") +
                     bench("-c gather,scatter -m 8 -i 1 --time-limit 0.01 --csv -f enqueued")));
  EXPECT_SUCCEEDS(job);
  EXPECT_EQ(occurrences(job.output, "Pass,doubling "), 2U) << job.output;
}

TEST(Network, AnAllreduceOrBcastGoesAlongTreesOnTheRailsOfSevenNodes) {
  for (const std::string form : {"blocking", "enqueued"}) {
    const Outcome job = shell(mpirun(
        14, with_gpuccl("layout=7x2 allreduce_algorithm=rail_tree") +
                bench("-c allreduce,bcast -m 1000004 -i 1 --time-limit 0.01 --csv -f " + form)));
    EXPECT_SUCCEEDS(job);
    EXPECT_EQ(occurrences(job.output, "Pass,rail_tree "), 2U) << job.output;
  }
}

TEST_F(Namespaces, OneOf128RanksMayBeLate) {
  expect_all_pass(shell(on_nodes(std::vector(16, 8), with_gpuccl("net=pml") +
                                                         scenario("SmallHostCallsWithALateRank"))));
}

// With a rank on each node, han's calls on its own communicators are those that it was given.
TEST_F(Namespaces, HanMayBeTheStockComponent) {
  expect_all_pass(
      shell(on_nodes({1, 1, 1}, with_gpuccl("net=pml") + " --mca coll_han_priority 50" +
                                    across_tests + "Stock.Nested*:Across.ALargeCallOnHost*")));
}

TEST_F(Namespaces, ADeadRankIsAnErrorThatNamesItsHostOnAllOthers) {
  const Outcome job =
      shell(on_nodes({1, 1, 1}, "--enable-recovery -x TEST_SEED=1 " + with_gpuccl("net=ucx") +
                                    scenario("KilledAtSomeMoment")));
  for (const std::string rank : {"0", "2"}) {
    EXPECT_THAT(job.output,
                ContainsRegex("rank " + rank +
                              " got remote: in all[a-z]*, rank 1 on node2 is lost .ucx: [A-Z]"));
  }
  EXPECT_EQ(occurrences(job.output, "GPU usable"), 2U) << job.output;
}

/// One boot serves each test's jobs. Rank r uses the device rxe(r % 2), unless they have both.
class SoftRoce : public testing::Test {
protected:
  void SetUp() override {
    if (!is_built("verbs") ||
        shell("command -v apt-get && command -v qemu-system-x86_64").status != 0) {
      GTEST_SKIP() << "needs libibverbs, and QEMU on Debian";
    }
  }

  static std::string job(const std::string &parameters, const std::string &program,
                         bool both_devices = false) {
    const auto rank = [&](const std::string &devices) {
      return " -x OMPI_MCA_coll_gpuccl_net_devices=" + devices + program;
    };
    return mpirun(1, "--mca pml ob1 --mca btl self,vader " +
                         with_gpuccl("layout=2x1 net=verbs " + parameters) +
                         rank(both_devices ? "rxe0,rxe1:1" : "rxe0") + " : -np 1" +
                         rank(both_devices ? "rxe1,rxe0" : "rxe1"));
  }

  static Outcome boot(const std::string &script) {
    setenv("TEST_SCRIPT", script.c_str(), 1);
    return shell(
        "TEST_TIME_LIMIT=200 RDMA_VM_CACHE=\"$BUILD/rdma-vm\" \"$SOURCE/test/rigs/rdma-vm\" "
        "bash -ec \"$TEST_SCRIPT\"");
  }
};

TEST_F(SoftRoce, CarriesEveryCollectiveOnOneOrFourQueuePairsAndTwoDevices) {
  const std::string calls =
      bench("-c allreduce,alltoallv -m 8,70K,1200K -i 1 --time-limit 0.01 --csv");
  const Outcome vm = boot(job("", across_tests + "Property.*AcrossNodes") + "; " +
                          job("verbs_queue_pairs=4 verbs_mtu=1024 verbs_gid=1 "
                              "verbs_service_level=3 verbs_traffic_class=106 verbs_pkey=0xffff",
                              calls) +
                          "; " + job("verbs_queue_pairs=4 verbs_split=1 gpudirect=0", calls, true) +
                          "; " + job("verbs_split=1 fault=register:1", calls, true));
  expect_all_pass(vm);
  EXPECT_EQ(occurrences(vm.output, ",Pass,"), 18U) << vm.output;
  EXPECT_EQ(occurrences(vm.output, "verbs"), 18U) << vm.output;
  // Field fault: a registration that fails kills the job. Rank 0 still goes direct.
  EXPECT_EQ(occurrences(vm.output, "verbs+gpudirect"), 6U) << vm.output;
  EXPECT_EQ(occurrences(vm.output, "pass through host memory: injected fault"), 1U) << vm.output;
}

TEST_F(SoftRoce, CarriesStreamsAndGraphsFromDeviceMemoryButIsNotTakenUnasked) {
  const std::string calls = "-c allreduce,alltoallv -m 8,1200K -i 1 --time-limit 0.01 --csv";
  const Outcome vm = boot(
      job("", bench(calls + " -f enqueued")) + "; " + job("", across_tests + "'FormsScenario.*'") +
      "; " +
      mpirun(2, "--mca pml ob1 --mca btl self,vader " + with_gpuccl("layout=2x1") + bench(calls)));
  expect_all_pass(vm);
  EXPECT_EQ(occurrences(vm.output, "transports=verbs "), 2U) << vm.output;
  EXPECT_EQ(occurrences(vm.output, "transports=verbs+gpudirect "), 2U) << vm.output;
  EXPECT_EQ(occurrences(vm.output, "pml\n"), 4U) << vm.output;
}

TEST_F(SoftRoce, GoingDirectKeepsToTheDeviceMemoryBudget) {
  expect_all_pass(boot(job("gpudirect=1", across_tests + "'IndependenceScenario.*'")));
}

TEST_F(SoftRoce, ACutLinkAndAMissingPortAreErrorsOnBothRanks) {
  const Outcome vm = boot(
      "! " + job("verbs_gid=77", bench("-m 8")) + "; ! " + job("verbs_pkey=0x8123", bench("-m 8")) +
      "; export OMPI_MCA_coll_gpuccl_verbs_retry_time=4" +
      "; export TEST_CUT='tc qdisc add dev veth0 root netem loss 100%'; " +
      job("", scenario("LinkCut")) + "; tc qdisc del dev veth0 root" + "; TEST_STREAMS=1 " +
      job("", scenario("LinkCut")) + "; tc qdisc del dev veth0 root" +
      "; export TEST_CUT='ip link set veth0 down'; " + job("", scenario("LinkCut")));
  expect_all_pass(vm, 3);
  EXPECT_THAT(vm.output, HasSubstr("rxe0:1 is not in the partition"));
  EXPECT_THAT(vm.output, HasSubstr("rxe0:1 has no GID of index 77"));
  EXPECT_EQ(occurrences(vm.output, "got remote: "), 6U) << vm.output;
  EXPECT_THAT(
      vm.output,
      ContainsRegex("on localhost is lost .verbs: transport retry counter exceeded on rxe"));
}

/// mpirun keeps every other job up, so that its survivors are the ones to tell.
void expect_a_reason_after_a_kill(int seed) {
  const bool recovers = seed % 2 == 0;
  const bool on_streams = seed % 4 < 2;
  const std::string files = environment("BUILD") + "/test-logs/killed-" + std::to_string(seed);
  std::filesystem::create_directories(files);
  const std::string options =
      " --bind-to none --mca odls_base_sigkill_timeout 0 --mca orte_tmpdir_base " + files +
      " --mca btl_vader_backing_directory " + files + " -x TEST_SEED=" + std::to_string(seed) +
      (on_streams ? " -x TEST_STREAMS=1" : "") + (recovers ? " --enable-recovery" : "");
  const auto start = std::chrono::steady_clock::now();
  const Outcome job = shell((seed % 10 == 0 ? mpirun(3, with_gpuccl()) : two_nodes(3, any_net())) +
                            options + scenario("KilledAtSomeMoment"));
  SCOPED_TRACE("seed " + std::to_string(seed) + ": " + job.output);
  EXPECT_LT(std::chrono::steady_clock::now() - start, 10s);
  const std::string victim = "rank " + std::to_string(seed % 3);
  if (recovers) {
    EXPECT_EQ(occurrences(job.output, "got remote: "), 2U);
    EXPECT_EQ(occurrences(job.output, "GPU usable"), 2U);
    // The proxy may find the loss between two calls on a stream, or in one before the call that
    // then reports it.
    const std::string call = on_streams ? "(in all[a-z_]*, )*" : "in all[a-z]*, ";
    EXPECT_THAT(job.output, ContainsRegex("got remote: " + call + victim + " on .* is lost"));
  } else {
    EXPECT_EQ(job.status, 128 + SIGKILL);
    EXPECT_THAT(job.output, ContainsRegex(victim + " with PID .* exited on signal 9"));
  }
  EXPECT_THAT(job.output, Not(HasSubstr("wrong result")));
  EXPECT_EQ(shell("find " + files + " /dev/shm -name '*gpuccl*' -o -name 'ucx_shm*'").output, "");
  std::filesystem::remove_all(files);
}

// Field fault: a dead rank leaves the others waiting.
TEST(Network, ARankKilledAtAHundredMomentsEndsEachJobWithAReason) {
  constexpr int at_once = 3;
  std::list<std::jthread> threads;
  for (int first = 0; first < at_once; ++first) {
    threads.emplace_back([=] {
      for (int seed = first; seed < 100; seed += at_once) {
        expect_a_reason_after_a_kill(seed);
      }
    });
  }
}

TEST(Network, ADeviceFaultReachesEveryRank) {
  const Outcome job =
      shell(two_nodes(4, any_net() + " fault=launch:1:9") + scenario("DeviceFaultOnRankOne"));
  expect_all_pass(job);
  EXPECT_EQ(occurrences(job.output, "got remote: in all"), 3U) << job.output;
  EXPECT_THAT(job.output,
              ContainsRegex("rank 3 got remote: .*rank 1 on .* failed: injected fault: launch"));
}

TEST(Network, AStallIsToldOnceByEachRankThatWaits) {
  for (const std::string layout : {"1x1", "2x2", "2x2 -x TEST_STOCK=1"}) {
    const Outcome job =
        shell(mpirun(4, with_gpuccl("stall_notice=2") + " --mca coll_gpuccl_layout " + layout +
                            scenario("LateRank")));
    expect_all_pass(job);
    EXPECT_EQ(occurrences(job.output, "gpuccl warning"), 3U) << job.output;
    EXPECT_EQ(occurrences(job.output, "has waited 2 s for rank 3 on"), 3U) << job.output;
  }
}

TEST(Network, ATimeoutInTheStockComponentEndsTheJob) {
  const Outcome job =
      shell(mpirun(2, with_gpuccl("timeout=1") + " -x TEST_OWN_OP=1" + scenario("LateRank")));
  EXPECT_FAILS(job);
  EXPECT_THAT(job.output, HasSubstr("in allreduce, rank 0 has waited 1 s for other ranks"));
}

// Field fault: traffic that cannot go direct, or through the arenas, kills the job.
TEST(Network, WhatFailsOnOneRankLeavesASlowerWay) {
  const std::vector<std::pair<std::string, std::string>> ways{
      {"gpudirect=1 net=pml", "transports=arena+pml\n"},
      {"fault=import:1", "transports=shm+pml\n"},
      {"fault=peer-write:1", "transports=shm+pml\n"},
      {"fault=segment:1", "transports=shm+pml\n"},
      {"fault=allocate:3", "transports=packed+pml\n"},
      {"fault=device:0", "transports=staged+pml\n"}};
  for (const auto &[parameters, path] : ways) {
    const Outcome job = shell(two_nodes(4, parameters) + bench("-c allreduce -m 3M -i 1 --csv"));
    EXPECT_SUCCEEDS(job);
    EXPECT_THAT(job.output, HasSubstr(path));
    EXPECT_THAT(job.output, HasSubstr("gpuccl warning"));
  }
}

TEST(Network, ARankHoldsFewConnections) {
  expect_all_pass(shell(mpirun(32, with_gpuccl("layout=32x1") + scenario("FewConnections"))));
}

TEST(Network, TheProgressThreadFinishesCallsWhileTheProgramComputes) {
  expect_all_pass(shell(two_nodes(3, any_net() + " progress_thread=1") +
                        " --bind-to hwthread:overload-allowed" +
                        scenario("ProgressWhileComputing")));
}

TEST(Network, ThreadsOnTheirOwnCommunicators) {
  expect_all_pass(
      shell(mpirun_on_loopback(3, with_gpuccl() + scenario("ThreadsAcrossNodes --threads"))));
}

TEST(Network, AMillionMixedCallsWithSkew) {
  expect_all_pass(shell("TEST_TIME_LIMIT=400; " + two_nodes(2, any_net()) + scenario("Soak")));
}

} // namespace

// The program's own kernels and captures, beside plain calls that do not depend on them.
#include "test/mpi/support.hpp"

#include <list>
#include <thread>

namespace {

/// A kernel that runs until it is told to leave, or for some seconds.
class Resident {
public:
  Resident() { program().use_gpu_of(Region::allocate(Memory::device, 1).start.get()); }

  void start(void *stream) {
    flags() = {};
    program().stay(&flags(), stream);
  }
  void wait_until_it_runs() {
    while (std::atomic_ref(flags().running) == 0) {
      std::this_thread::yield();
    }
  }
  /// False if it had given up.
  bool dismiss(void *stream) {
    MPI_Barrier(MPI_COMM_WORLD);
    std::atomic_ref(flags().leave) = 1;
    streams().wait(stream);
    return flags().gave_up == 0;
  }

private:
  rig::Stay &flags() { return *reinterpret_cast<rig::Stay *>(memory_.start.get()); }

  Region memory_ = Region::allocate(Memory::pinned, sizeof(rig::Stay));
};

TEST(Scenario, BesideAResidentKernel) {
  NEEDS(on_gpu(), "needs a GPU");
  const Group group(Parameters{{"zero_copy", "auto"}});
  group.expect(spec_of(gpuccl_allreduce, 100000));
  std::list<Trial> trials;
  for (const Element &element : elements()) {
    Spec spec =
        spec_of(gpuccl_allreduce, 100000, trials.size() % 2 == 0 ? Memory::device : unmappable());
    spec.element = &element;
    spec.op = element.ops.back();
    trials.emplace_back(spec, group.ranks);
  }
  Spec irregular = spec_of(gpuccl_alltoall, 1000 * group_elements);
  irregular.recv.layout = Layout::shuffled;
  trials.emplace_back(irregular, group.ranks);
  const std::shared_ptr<void> stream = streams().make_stream();
  Resident resident;
  resident.start(stream.get());
  resident.wait_until_it_runs();
  for (Trial &trial : trials) {
    EXPECT_EQ(trial.run(), MPI_SUCCESS);
  }
  EXPECT_TRUE(resident.dismiss(stream.get()));
  std::ranges::for_each(trials, [](Trial &trial) { EXPECT_EQ(trial.check(), ""); });
}

TEST(BusyGpu, ARequestIsNotBehindLaterWorkOfTheDefaultStream) {
  NEEDS(on_gpu(), "needs a GPU");
  // Nothing of this test's is mapped, and what earlier ones freed is unmapped by then.
  const Group group(Parameters{{"zero_copy", "auto"}});
  std::this_thread::sleep_for(std::chrono::milliseconds(700));
  for (const Op op : {Op::sum, Op::matrix}) {
    Spec spec = spec_of(gpuccl_allreduce, 100000);
    spec.element = &element_named("uint32");
    spec.op = op;
    group.expect(spec);
    spec.form = Form::nonblocking;
    Trial trial(spec, group.ranks);
    Resident resident;
    EXPECT_EQ(trial.start(), MPI_SUCCESS);
    resident.start(nullptr);
    EXPECT_EQ(trial.wait(), MPI_SUCCESS);
    EXPECT_TRUE(resident.dismiss(nullptr));
    EXPECT_EQ(trial.check(), "");
  }
}

TEST(Scenario, BesideTheProgramsCapture) {
  NEEDS(on_gpu(), "needs a GPU");
  const Group group;
  const std::shared_ptr<void> stream = streams().make_stream();
  const Region scratch = Region::allocate(Memory::device, kib);
  for (const bool on_other_thread : {false, true}) {
    Trial trial(spec_of(gpuccl_allreduce, 100000), group.ranks);
    streams().begin_capture(stream.get());
    streams().copy(stream.get(), scratch.start.get(), scratch.start.get() + 1, 1);
    const auto run = [&] { EXPECT_EQ(trial.run(), MPI_SUCCESS); };
    on_other_thread ? std::jthread(run).join() : run();
    EXPECT_NO_THROW(streams().end_capture(stream.get()));
    EXPECT_EQ(trial.check(), "");
  }
}

TEST(BusyGpu, PinnedBuffersComeAfterTheDefaultStream) {
  const Group group;
  group.expect(spec_of(gpuccl_allreduce, 1));
  for (const Form form : {Form::blocking, Form::nonblocking}) {
    Spec spec = spec_of(gpuccl_allreduce, 100, Memory::pinned);
    spec.form = form;
    Trial trial(spec, group.ranks);
    const Region input = delay_input(trial);
    Group::expect(trial);
  }
}

} // namespace

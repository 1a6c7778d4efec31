#include "contrib/info/slowdowns.hpp"
#include "test/topo/support.hpp"

namespace {

using testing::Contains;
using testing::Not;

std::vector<std::string> slowdowns(const std::vector<int> &gpus, const info::BackEnds &back_ends,
                                   const Scratch &root) {
  info::Report report;
  report.machine = fixture("dgx1");
  report.gpus = gpus;
  report.plan = plan_node(report.machine, gpus, false);
  return info::find_slowdowns(report, back_ends, root.path);
}

TEST(Slowdowns, NameWhatTheKernelReports) {
  const Scratch root;
  const std::string gpu = "sys/bus/pci/devices/0000:12:00.0/";
  for (const bool bad : {true, false}) {
    for (const auto &[file, text] : {std::pair{gpu + "current_link_width", bad ? "4\n" : "16\n"},
                                     {gpu + "max_link_width", "16\n"},
                                     {gpu + "iommu_group/type", bad ? "DMA-FQ\n" : "identity\n"},
                                     {"proc/sys/kernel/numa_balancing", bad ? "1\n" : "0\n"}}) {
      static_cast<void>(root.write(file, text));
    }
    for (const char *finding : {"0000:12:00.0 uses 4 of its 16", "iommu=pt", "NUMA balancing"}) {
      EXPECT_THAT(slowdowns({0, 1}, {}, root), Contains(HasSubstr(finding)).Times(bad ? 1 : 0));
    }
  }
}

TEST(Slowdowns, GiveTheFixForDebiansSearchPath) {
  const Scratch root;
  const std::string settings = "usr/lib/x86_64-linux-gnu/pmix2/share/pmix-mca-params.conf";
  const auto fixes = [&](int times) { return Contains(HasSubstr("sed -i")).Times(times); };
  static_cast<void>(root.write(settings, "mca_base_component_path = /usr/lib/pmix\n"));
  EXPECT_THAT(slowdowns({0, 1}, {}, root), fixes(0));
  static_cast<void>(root.write("usr/lib/x86_64-linux-gnu/libmpi.so.40.40.7", ""));
  EXPECT_THAT(slowdowns({0, 1}, {}, root), fixes(1));
  static_cast<void>(root.write(settings, "# mca_base_component_path = /usr/lib/pmix\n"));
  EXPECT_THAT(slowdowns({0, 1}, {}, root), fixes(0));
}

TEST(Slowdowns, NameMissingLinksAndBackEnds) {
  const Scratch root;
  const info::BackEnds working{{}, {{{}, {}}}, true};
  EXPECT_THAT(slowdowns({0, 7}, {}, root),
              testing::IsSupersetOf({HasSubstr("No back end reaches"), HasSubstr("cross PCIe"),
                                     HasSubstr("may not write")}));
  EXPECT_THAT(slowdowns({0, 1}, working, root),
              testing::AllOf(Contains(HasSubstr("MPS is off")), Not(Contains(HasSubstr("PCIe"))),
                             Not(Contains(HasSubstr("No back end")))));
}

} // namespace

#include "contrib/bench/measure.hpp"
#include "contrib/bench/options.hpp"
#include "contrib/bench/tune.hpp"

#include <cmath>
#include <cstdio>

namespace bench {
namespace {

using harness::Controls;

class Sweep {
public:
  explicit Sweep(const Options &options) : options_(options) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  /// Whether all results were right.
  bool run() {
    print_preamble();
    if (!options_.peer.empty()) {
      peer_.emplace(options_.peer);
    }
    options_.transpose > 0 ? transpose() : sweep_collectives();
    return correct_;
  }

private:
  void transpose() {
    const size_t edge = options_.transpose;
    harness::Spec even =
        spec_for(options_, gpuccl_alltoall, &harness::element_named("c_double_complex"));
    even.count = edge * edge * edge / size_ / size_;
    const size_t bytes = even.count * even.element->extent();
    print_heading("transpose", even, "default");
    print_row("transpose", even, "default", bytes, measure_transpose(options_, controls_));
    print_heading("alltoall", even, "default");
    print_row("alltoall", even, "default", bytes,
              measure(even, harness::Ranks(MPI_COMM_WORLD), options_, controls_, nullptr));
  }

  void sweep_collectives() {
    for (const gpuccl_kind kind : options_.collectives) {
      for (const std::string &algorithm : options_.algorithms) {
        MPI_Comm comm = make_communicator(kind, algorithm);
        const harness::Ranks ranks(comm);
        for (const harness::Element *type : options_.types) {
          sweep_sizes(spec_for(options_, kind, type), ranks,
                      algorithm.empty() ? "default" : algorithm);
        }
        MPI_Comm_free(&comm);
      }
    }
  }

  void print_preamble() {
    const bool on_host = options_.memory == harness::Memory::host && !options_.copy_rate;
    const std::string place = on_host ? "this machine" : harness::device().facts().name;
    // Ranks that are still opening the GPU would slow the copy that is timed below.
    MPI_Barrier(MPI_COMM_WORLD);
    std::FILE *remarks = options_.csv ? stderr : stdout;
    if (rank_ == 0) {
      std::fprintf(remarks, "# gpuccl-bench: %d ranks, %s memory on %s\n", size_, memory_name(),
                   place.c_str());
      if (options_.copy_rate) {
        copy_rate_ = measure_copy_rate();
        std::fprintf(remarks, "# Copy rate: %.0f GB/s, read plus written\n", copy_rate_);
      }
      if (options_.csv) {
        std::puts("collective,type,algorithm,memory,ranks,bytes,avg_us,min_us,max_us,iterations,"
                  "bus_gb_s,of_copy_rate,validation,path");
      }
    }
  }

  /// A new one, since a communicator reads its parameters at first use. A line, if it needs
  /// neighbours.
  [[nodiscard]] MPI_Comm make_communicator(gpuccl_kind kind, const std::string &algorithm) const {
    if (!algorithm.empty()) {
      Controls::set(std::string(harness::kind_names.at(kind)) + "_algorithm", algorithm);
    }
    MPI_Comm comm = MPI_COMM_NULL;
    const int periodic = size_ > 2 ? 1 : 0;
    if (harness::needs_topology(kind)) {
      MPI_Cart_create(MPI_COMM_WORLD, 1, &size_, &periodic, 0, &comm);
    } else {
      MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    }
    return comm;
  }

  void sweep_sizes(harness::Spec spec, const harness::Ranks &ranks, const std::string &algorithm) {
    const char *name = harness::kind_names.at(spec.kind).data();
    if (peer_ && !Ccl::has(spec)) {
      if (rank_ == 0) {
        std::fprintf(stderr, "# %s has no such %s\n", options_.peer.c_str(), name);
      }
      return;
    }
    print_heading(name, spec, algorithm);
    for (const size_t size : options_.sizes) {
      spec.count = size / spec.element->extent();
      if (spec.count > 0) {
        print_row(name, spec, algorithm, spec.count * spec.element->extent(),
                  measure(spec, ranks, options_, controls_, peer_ ? &*peer_ : nullptr));
      }
    }
  }

  void print_heading(const char *name, const harness::Spec &spec,
                     const std::string &algorithm) const {
    if (rank_ == 0 && !options_.csv) {
      std::printf("\n# %s, datatype %s, algorithm %s\n", name, spec.element->name.c_str(),
                  algorithm.c_str());
      std::printf(
          "# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations  Bus "
          "BW(GB/s)%s  Validation  Path\n",
          options_.copy_rate ? "  Of Copy" : "");
    }
  }

  void print_row(const char *name, const harness::Spec &spec, const std::string &algorithm,
                 size_t bytes, const Measurement &m) {
    const char *verdict = m.correct ? "Pass" : "Fail";
    std::array<char, 64> host{};
    if (m.enqueueing > 0) {
      std::snprintf(host.data(), host.size(), " host_us=%.2f launch_us=%.2f", m.enqueueing,
                    m.launching);
    }
    const std::string way = (m.path.empty() ? "not gpuccl" : m.path) + host.data();
    const char *path = way.c_str();
    const std::string share =
        copy_rate_ > 0 ? std::to_string(std::lround(100 * m.memory_traffic / copy_rate_)) + "%"
                       : "";
    correct_ &= m.correct;
    if (rank_ == 0 && options_.csv) {
      std::printf("%s,%s,%s,%s,%d,%zu,%.2f,%.2f,%.2f,%d,%.3f,%s,%s,%s\n", name,
                  spec.element->name.c_str(), algorithm.c_str(), memory_name(), size_, bytes,
                  m.average, m.least, m.most, m.iterations, m.bus_bandwidth, share.c_str(), verdict,
                  path);
    } else if (rank_ == 0) {
      std::printf("%-10zu%18.2f%18.2f%18.2f%12d%14.3f%*s%12s  %s\n", bytes, m.average, m.least,
                  m.most, m.iterations, m.bus_bandwidth, share.empty() ? 0 : 9, share.c_str(),
                  verdict, path);
    }
    std::fflush(stdout);
  }

  [[nodiscard]] const char *memory_name() const {
    return harness::memory_names.at(static_cast<size_t>(options_.memory)).data();
  }

  const Options &options_;
  Controls controls_;
  std::optional<Ccl> peer_;
  double copy_rate_ = 0;
  int rank_ = 0;
  int size_ = 0;
  bool correct_ = true;
};

int run(int argc, char **argv) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::optional<Options> options;
  try {
    options = parse_options(argc, argv);
    if (!options->help.empty()) {
      std::fputs(rank == 0 ? options->help.c_str() : "", stdout);
      return 0;
    }
    if (!options->tune.empty()) {
      tune(*options);
      return 0;
    }
    return Sweep(*options).run() ? 0 : 1;
  } catch (const std::exception &error) {
    if (rank == 0 || options) {
      std::fprintf(stderr, "gpuccl-bench: %s\n", error.what());
    }
    if (options) {
      MPI_Abort(MPI_COMM_WORLD, 1); // The other ranks may be in a collective.
    }
    return 2;
  }
}

} // namespace
} // namespace bench

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  const int status = bench::run(argc, argv);
  MPI_Finalize();
  return status;
}
